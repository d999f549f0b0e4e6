#include "workers/launcher/guest/used_files.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/index.h"
#include "base/memory.h"
#include "base/text.h"

#define ENTRIES_MAX 1000000
#define MAPS_BYTES_MAX (64 * MIB)

struct search {
    int proc_fd;
    struct arena *arena;
    struct string_list paths;
    struct index seen;
};

static void path_add(struct search *search, const char *path)
{
    if (path == NULL || *path != '/' || index_find(&search->seen, path) != NULL)
        return;
    string_list_add(&search->paths, search->arena, "%s", path);
    index_add(&search->seen, search->paths.items[search->paths.count - 1], search);
}

static void link_examine(struct search *search, const char *link)
{
    char target[PATH_MAX] = "";
    struct stat facts;

    if (readlinkat(search->proc_fd, link, target, sizeof(target) - 1) > 0 &&
        text_ends_with(target, " (deleted)") &&
        !(fstatat(search->proc_fd, link, &facts, 0) == 0 && S_ISFIFO(facts.st_mode) &&
          text_equal(target, "/" OUTPUT_PIPE_NAME " (deleted)")))
        path_add(search, target);
}

static void process_examine(struct search *search, const char *pid)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *fds_path = arena_format(arena, "%s/fd", pid);
    struct string_list fds = {0};
    char *rest = NULL;

    file_read(search->proc_fd, arena_format(arena, "%s/maps", pid), arena, MAPS_BYTES_MAX, &rest,
              NULL);
    for (const char *line; (line = strsep(&rest, "\n")) != NULL;)
        path_add(search, strchr(line, '/'));
    link_examine(search, arena_format(arena, "%s/cwd", pid));
    folder_list(search->proc_fd, fds_path, arena, ENTRIES_MAX, &fds.items, &fds.count);
    for (size_t i = 0; i < fds.count; i++)
        link_examine(search, arena_format(arena, "%s/%s", fds_path, fds.items[i]));
}

struct string_list used_files_list(int proc_fd, struct arena *arena)
{
    struct search search = {proc_fd, arena};
    struct string_list names = {0};

    folder_list(proc_fd, ".", arena, ENTRIES_MAX, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++)
        if (isdigit((unsigned char)names.items[i][0]))
            process_examine(&search, names.items[i]);
    index_clear(&search.seen, NULL);
    return search.paths;
}
