#include "workers/slots/host_memory.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/cgroup_path.h"
#include "base/file.h"
#include "base/memory.h"

#define AVAILABLE_KEY "MemAvailable:"

/* With cgroup version 2, a limit of "max" means none. */
static uint64_t lowest_limit(char *folder, const char *name, struct arena *arena)
{
    uint64_t lowest = UINT64_MAX;
    char *slash;

    while (folder != NULL && (slash = strrchr(folder, '/')) != NULL) {
        char text[32] = "";

        file_peek(AT_FDCWD, arena_format(arena, "%s/%s", folder, name), text, sizeof(text));
        if (isdigit((unsigned char)text[0]))
            lowest = MIN(lowest, strtoull(text, NULL, 10));
        *slash = '\0';
    }
    return lowest;
}

uint64_t host_memory_cgroup_limit_bytes(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    uint64_t version1 =
        lowest_limit(cgroup_path_own("memory", arena), "memory.limit_in_bytes", arena);
    uint64_t version2 = lowest_limit(cgroup_path_own(NULL, arena), "memory.max", arena);

    return MIN(version1, version2);
}

uint64_t host_memory_available_bytes(void)
{
    char text[512] = "";

    file_peek(AT_FDCWD, "/proc/meminfo", text, sizeof(text));

    const char *line = strstr(text, AVAILABLE_KEY);
    return line != NULL ? strtoull(line + strlen(AVAILABLE_KEY), NULL, 10) * KIB : 0;
}
