#include "workers/plan/stamp.h"

#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/memory.h"

#define NANOSECONDS_IN_MS 1000000

/* The time of the last change of status is used, because no program can set it back. */
struct stamp stamp_of_paths(char *const *paths, size_t count)
{
    struct hasher *hasher = hasher_new();
    struct stamp stamp = {0};

    for (size_t i = 0; i < count; i++) {
        struct stat facts = {0};

        stat(paths[i], &facts);
        int64_t identity[] = {(int64_t)facts.st_ino, facts.st_size, facts.st_ctim.tv_sec,
                              facts.st_ctim.tv_nsec};
        hasher_add(hasher, bytes_of(paths[i], strlen(paths[i]) + 1));
        hasher_add(hasher, bytes_of(identity, sizeof(identity)));
        stamp.changed_ms = MAX(stamp.changed_ms, facts.st_ctim.tv_sec * SECOND_MS +
                                                     facts.st_ctim.tv_nsec / NANOSECONDS_IN_MS);
    }
    hasher_finish(hasher, stamp.digest);
    return stamp;
}

struct stamp stamp_of_toolchain(const char *program)
{
    char *const paths[] = {(char *)program, "/var/lib/dpkg/status", "/usr/local/include",
                           "/usr/local/lib"};

    return stamp_of_paths(paths, COUNT_OF(paths));
}
