#include "workers/launcher/cgroup/thrashing.h"

#include <sys/param.h>

#include "base/memory.h"

/* A cgroup is nearly full if what cannot be dropped leaves less than this part of its limit. */
#define ROOM_PART 16

/* A job in such a cgroup is thrashing if, within one period, it has waited for the disk this many
 * times, and has read back its whole page cache this many times over. */
#define PERIOD_US 1000000
#define MAJOR_FAULTS_MIN 32
#define CACHE_TURNOVERS_MIN 8
#define CACHE_BYTES_MIN (2 * MIB)

/* In version 1, only the figures that start with "total_" include the cgroups beneath. */
static uint64_t cache_bytes_of(struct cgroup_leaf *leaf)
{
    bool is_version2 = leaf->files.tree->version == 2;
    uint64_t active = 0;
    uint64_t inactive = 0;

    cgroup_file_read(&leaf->files, CGROUP_MEMORY_STAT,
                     is_version2 ? "active_file " : "total_active_file ", &active);
    cgroup_file_read(&leaf->files, CGROUP_MEMORY_STAT,
                     is_version2 ? "inactive_file " : "total_inactive_file ", &inactive);
    return active + inactive;
}

static bool cgroup_is_nearly_full(struct cgroup_leaf *leaf)
{
    if (leaf == NULL || leaf->memory_limit_bytes == 0)
        return false;

    uint64_t threshold = leaf->memory_limit_bytes - leaf->memory_limit_bytes / ROOM_PART;
    uint64_t used = 0;

    cgroup_file_read(&leaf->files, CGROUP_MEMORY_NOW, "", &used);
    return used > threshold && used - threshold > cache_bytes_of(leaf);
}

bool thrashing_detect(struct thrashing_meter *meter, struct cgroup_leaf *own,
                      struct cgroup_leaf *outer, int64_t now_us)
{
    struct thrashing_meter now = {now_us};

    if (!cgroup_is_nearly_full(own) && !cgroup_is_nearly_full(outer)) {
        *meter = (struct thrashing_meter){0};
        return false;
    }
    cgroup_file_read(&own->files, CGROUP_MEMORY_STAT, "pgmajfault ", &now.major_faults);
    cgroup_file_read(&own->files, CGROUP_MEMORY_STAT, "workingset_refault_file ", &now.refaults);
    if (meter->since_us == 0)
        *meter = now;

    uint64_t reread_bytes = (now.refaults - meter->refaults) * (uint64_t)getpagesize();
    bool is_thrashing =
        now.major_faults >= meter->major_faults + MAJOR_FAULTS_MIN &&
        reread_bytes >= CACHE_TURNOVERS_MIN * MAX(cache_bytes_of(own), CACHE_BYTES_MIN);

    if (now_us - meter->since_us > PERIOD_US)
        *meter = now;
    return is_thrashing;
}
