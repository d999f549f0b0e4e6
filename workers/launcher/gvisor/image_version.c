#include "workers/launcher/gvisor/image_version.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/launcher/disk/memory_image.h"
#include "workers/launcher/gvisor/runsc_root.h"

#define FORMAT "sandgate memory image 1"
#define VERSION_PATH RUNSC_SAVING_PATH "/" MEMORY_VERSION_NAME
#define VERSION_BYTES_MAX (16 * IMAGE_FILES_BYTES_MAX)
#define DELETED " (deleted)"

/* The version is a list of facts, each with a NUL after it. The facts about files come last. */
static const char *const fixed_reasons[] = {
    "another version of Sandgate saved them",
    "another version of runsc saved them",
    "the policy or the sandbox's settings have changed",
};

static struct string_list list_read(const char *path, size_t size_max, struct arena *arena)
{
    struct string_list items = {0};
    char *text = NULL;
    size_t size = 0;

    file_read(AT_FDCWD, path, arena, size_max, &text, &size);
    for (size_t at = 0; at < size; at += strlen(text + at) + 1)
        ARENA_APPEND(arena, items.items, items.count, text + at);
    return items;
}

static struct string_list host_files_list(const struct bundle *bundle, struct arena *arena)
{
    struct string_list all =
        list_read(RUNSC_SAVING_PATH "/" IMAGE_FILES_NAME, IMAGE_FILES_BYTES_MAX, arena);
    struct string_list paths = {0};

    for (size_t i = 0; i < all.count; i++)
        if (!bundle_keeps_in_memory(bundle, all.items[i]))
            ARENA_APPEND(arena, paths.items, paths.count, all.items[i]);
    return paths;
}

static void file_describe(struct string_list *facts, const char *path, struct arena *arena)
{
    struct stat file = {0};

    lstat(path, &file);
    string_list_add(facts, arena, "%lld %lld.%09ld", (long long)file.st_size,
                    (long long)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}

static struct string_list facts_gather(const struct bundle *bundle, const struct string_list *paths,
                                       struct arena *arena)
{
    struct string_list facts = {0};

    string_list_add(&facts, arena, FORMAT);
    file_describe(&facts, RUNSC_PATH, arena);
    string_list_add(&facts, arena, "%s", bundle->text);
    for (size_t i = 0; i < paths->count; i++)
        file_describe(&facts, arena_format(arena, BUNDLE_VIEW_PATH "%s", paths->items[i]), arena);
    return facts;
}

const char *image_version_check_files(const struct bundle *bundle, struct arena *arena)
{
    struct string_list paths = host_files_list(bundle, arena);

    for (size_t i = 0; i < paths.count; i++)
        if (text_ends_with(paths.items[i], DELETED))
            return arena_format(arena,
                                "gVisor cannot save a process that uses the deleted file %.*s",
                                (int)(strlen(paths.items[i]) - strlen(DELETED)), paths.items[i]);
    return NULL;
}

const char *image_version_write(const struct bundle *bundle, struct arena *arena)
{
    struct string_list paths = host_files_list(bundle, arena);
    struct string_list facts = facts_gather(bundle, &paths, arena);
    AUTO_FD int fd = open(VERSION_PATH, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    int status = errno_status(fd);

    for (size_t i = 0; status == 0 && i < facts.count; i++)
        status = fd_write_all(fd, facts.items[i], strlen(facts.items[i]) + 1);
    return status < 0 ? strerror(-status) : NULL;
}

const char *image_version_check(const struct bundle *bundle, struct arena *arena)
{
    struct string_list paths = host_files_list(bundle, arena);
    struct string_list facts = facts_gather(bundle, &paths, arena);
    struct string_list saved = list_read(VERSION_PATH, VERSION_BYTES_MAX, arena);

    for (size_t i = 0; i < facts.count; i++) {
        if (i < saved.count && text_equal(facts.items[i], saved.items[i]))
            continue;
        if (i < COUNT_OF(fixed_reasons))
            return fixed_reasons[i];

        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each later fact is of a path. */
        const char *path = paths.items[i - COUNT_OF(fixed_reasons)];
        return text_equal(path, GVISOR_AGENT_PATH)
                   ? fixed_reasons[0]
                   : arena_format(arena, "%s, which they use, has changed", path);
    }
    return NULL;
}
