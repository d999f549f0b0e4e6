/* ListDir, Glob and Grep, which are one walk with three things to do at each entry. */
#include <fcntl.h>
#include <regex.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/words.h"
#include "proto/result.h"
#include "proto/stream.h"
#include "workers/launcher/inside/regular.h"
#include "workers/launcher/operations/operation.h"
#include "workers/launcher/operations/pattern.h"

#define ENTRIES_MAX 5000
#define MATCHES_MAX 1000
#define LINE_BYTES_SHOWN 500
#define VISITS_MAX 200000
#define DEPTH_MAX 64
#define FOLDER_ENTRIES_MAX 1000000

struct walk {
    struct operation *operation;
    void (*visit)(struct walk *walk, int folder_fd, const char *name, const char *path,
                  const struct stat *facts);
    const char *pattern; /* NULL for everything. */
    unsigned depth_max;
    regex_t *expression;

    size_t visit_count;
    size_t response_bytes;
    bool is_over;
    bool is_truncated;
};

/* Returns whether the response has room for an item of that size. */
static bool room_take(struct walk *walk, size_t count, size_t count_max, const void *item)
{
    walk->response_bytes += message_size(item) + sizeof(uint32_t);
    walk->is_over = count == count_max || walk->response_bytes > CHUNK_BYTES_MAX;
    walk->is_truncated |= walk->is_over;
    return !walk->is_over;
}

static int folder_walk(struct walk *walk, int parent_fd, const char *name, const char *prefix,
                       unsigned depth)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int fd =
        openat(parent_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC | (depth > 1 ? O_NOFOLLOW : 0));
    struct words names = {0};
    struct stat facts;
    int status = fd < 0
                     ? errno_status(fd)
                     : folder_list(fd, ".", arena, FOLDER_ENTRIES_MAX, &names.items, &names.count);

    for (size_t i = 0; i < names.count && !walk->is_over; i++) {
        const char *path = arena_format(arena, "%s%s", prefix, names.items[i]);

        if (walk->visit_count++ == VISITS_MAX)
            walk->is_over = walk->is_truncated = true;
        if (walk->is_over || fstatat(fd, names.items[i], &facts, AT_SYMLINK_NOFOLLOW) < 0)
            continue;

        if (walk->pattern == NULL || pattern_matches(walk->pattern, path))
            walk->visit(walk, fd, names.items[i], path, &facts);
        if (!S_ISDIR(facts.st_mode) || depth == walk->depth_max ||
            (walk->pattern != NULL && !pattern_reaches_into(walk->pattern, path)))
            continue;
        if (depth == DEPTH_MAX ||
            folder_walk(walk, fd, names.items[i], arena_format(arena, "%s/", path), depth + 1) ==
                -E2BIG)
            walk->is_truncated = true;
    }
    return status;
}

static char *kind_of(mode_t mode)
{
    if (S_ISREG(mode))
        return FILE_KIND_FILE;
    if (S_ISDIR(mode))
        return FILE_KIND_FOLDER;
    return S_ISLNK(mode) ? FILE_KIND_LINK : "other";
}

static void entry_list(struct walk *walk, int folder_fd, const char *name, const char *path,
                       const struct stat *facts)
{
    struct arena *arena = walk->operation->arena;
    PbFileListing *listing = walk->operation->response;
    PbFileEntry *entry = pb_file_entry_new(arena);

    entry->path = arena_string(arena, text_from_bytes(arena, path, strlen(path)));
    entry->kind = kind_of(facts->st_mode);
    entry->size = (uint64_t)facts->st_size;
    entry->mode = facts->st_mode & ALLPERMS;
    entry->modified_at = clock_format(MIN(MAX(facts->st_mtime, 0), UINT32_MAX) * SECOND_MS +
                                          facts->st_mtim.tv_nsec / 1000000,
                                      arena_take(arena, CLOCK_TEXT_SIZE));
    if (room_take(walk, listing->n_entries, ENTRIES_MAX, entry))
        ARENA_APPEND(arena, listing->entries, listing->n_entries, entry);
}

static int listing_make(struct walk *walk)
{
    int status = folder_walk(walk, AT_FDCWD, walk->operation->path, "", 1);

    ((PbFileListing *)walk->operation->response)->truncated = walk->is_truncated;
    return status;
}

int list_dir_perform(struct operation *operation)
{
    const PbListDirRequest *request = operation->request;

    return listing_make(&(struct walk){operation, entry_list, .depth_max = MAX(request->depth, 1)});
}

static const char *pattern_tidy(const char *pattern)
{
    return text_starts_with(pattern, "./") ? pattern + strlen("./") : pattern;
}

int glob_perform(struct operation *operation)
{
    const PbGlobRequest *request = operation->request;

    return listing_make(&(struct walk){operation, entry_list, pattern_tidy(request->pattern)});
}

static void match_add(struct walk *walk, const char *path, uint32_t line_number, const char *line)
{
    struct arena *arena = walk->operation->arena;
    PbGrepResponse *response = walk->operation->response;
    PbGrepMatch *match = pb_grep_match_new(arena);
    size_t length = strlen(line);

    match->path = arena_string(arena, text_from_bytes(arena, path, strlen(path)));
    match->line_number = line_number;
    match->line_truncated = length > LINE_BYTES_SHOWN;
    match->line = arena_string(
        arena, text_from_bytes(arena, line,
                               match->line_truncated ? text_whole_length(line, LINE_BYTES_SHOWN)
                                                     : length));
    if (room_take(walk, response->n_matches, MATCHES_MAX, match))
        ARENA_APPEND(arena, response->matches, response->n_matches, match);
}

static void entry_search(struct walk *walk, int folder_fd, const char *name, const char *path,
                         const struct stat *facts)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int fd = -1;
    struct stat opened;
    char *rest = NULL;
    size_t size = 0;

    if (!S_ISREG(facts->st_mode))
        return;
    if (regular_open(folder_fd, name, O_RDONLY, &fd, &opened) < 0 ||
        (size_t)opened.st_size > WHOLE_FILE_BYTES_MAX ||
        fd_read_all(fd, arena, WHOLE_FILE_BYTES_MAX, &rest, &size) < 0 || strlen(rest) < size) {
        ((PbGrepResponse *)walk->operation->response)->skipped_files++;
        return;
    }

    for (uint32_t number = 1; !text_is_empty(rest) && !walk->is_over; number++) {
        const char *line = strsep(&rest, "\n");

        if (regexec(walk->expression, line, 0, NULL, 0) == 0)
            match_add(walk, path, number, line);
    }
}

static const char *literal_escape(const char *text, struct arena *arena)
{
    char *escaped = arena_take(arena, 2 * strlen(text) + 1);

    for (char *end = escaped; *text != '\0'; text++) {
        if (strchr(".[\\()*+?{|^$", *text) != NULL)
            *end++ = '\\';
        *end++ = *text;
    }
    return escaped;
}

int grep_perform(struct operation *operation)
{
    const PbGrepRequest *request = operation->request;
    struct arena *arena = operation->arena;
    regex_t expression;
    struct walk walk = {operation, entry_search, .expression = &expression};
    struct stat facts;

    if (stat(operation->path, &facts) < 0)
        return -errno;
    if (regcomp(&expression,
                request->literal ? literal_escape(request->pattern, arena) : request->pattern,
                REG_EXTENDED | REG_NOSUB | (request->ignore_case ? REG_ICASE : 0)) != 0) {
        operation->ending = ENDING_BAD_PATTERN;
        return -EINVAL;
    }
    if (!text_is_empty(request->glob))
        walk.pattern = arena_format(arena, "%s%s", strchr(request->glob, '/') != NULL ? "" : "**/",
                                    pattern_tidy(request->glob));

    int status = S_ISREG(facts.st_mode) ? 0 : folder_walk(&walk, AT_FDCWD, operation->path, "", 1);
    entry_search(&walk, AT_FDCWD, operation->path, basename(operation->path), &facts);
    ((PbGrepResponse *)operation->response)->truncated = walk.is_truncated;
    regfree(&expression);
    return status;
}
