#include "workers/launcher/cgroup/cgroup_leaf.h"

#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/memory.h"

/* These are the kernel's default period and minimum quota for a processor limit. */
#define QUOTA_PERIOD_US 100000
#define QUOTA_MIN_US 1000
/* The allocation that hit the limit may have been a huge page, so the peak can be this far below
 * the limit. */
#define PEAK_SLACK_BYTES (4 * MIB)

/* A cgroup is reused only if no more than this is still charged to it. That much can be the
 * kernel's per-processor caches, objects that it has yet to free, and page cache, all of which it
 * reclaims when needed. */
#define KEPT_CHARGE_MAX_BYTES MIB
/* A cgroup is reused only if its limit is at least this, because the next sandbox is built under
 * that limit. */
#define KEPT_LIMIT_MIN_BYTES (16 * MIB)

static int version_of(const struct cgroup_leaf *leaf)
{
    return leaf->files.tree->version;
}

void cgroup_leaf_init(struct cgroup_leaf *leaf, const struct cgroup_tree *tree)
{
    *leaf = (struct cgroup_leaf){0};
    cgroup_files_init(&leaf->files, tree);
}

int cgroup_leaf_open(struct cgroup_leaf *leaf)
{
    return cgroup_files_make(&leaf->files);
}

static bool memory_is_as_new(struct cgroup_leaf *leaf)
{
    uint64_t charged_bytes = UINT64_MAX;
    uint64_t kills = UINT64_MAX;

    if (version_of(leaf) != 1 || leaf->memory_limit_bytes < KEPT_LIMIT_MIN_BYTES)
        return false;

    cgroup_file_read(&leaf->files, CGROUP_MEMORY_NOW, "", &charged_bytes);
    cgroup_file_read(&leaf->files, CGROUP_MEMORY_EVENTS, "oom_kill ", &kills);
    return charged_bytes <= KEPT_CHARGE_MAX_BYTES && kills == 0;
}

void cgroup_leaf_close(struct cgroup_leaf *leaf)
{
    if (version_of(leaf) == 0 || memory_is_as_new(leaf))
        return;

    cgroup_files_remove(&leaf->files, CONTROLLER_MEMORY);
    leaf->memory_limit_bytes = 0;
    leaf->task_limit = 0;
}

void cgroup_leaf_abandon(struct cgroup_leaf *leaf)
{
    cgroup_files_abandon(&leaf->files);
    *leaf = (struct cgroup_leaf){.files = leaf->files};
}

bool cgroup_leaf_is_empty(struct cgroup_leaf *leaf)
{
    uint64_t count = 0;

    return version_of(leaf) != 0 &&
           cgroup_file_read(&leaf->files, CGROUP_TASK_COUNT, "", &count) == 0 && count == 0;
}

pid_t cgroup_leaf_fork(const struct cgroup_leaf *leaf, uint64_t clone_flags, pid_t wanted_pid)
{
    struct clone_args arguments = {.flags = clone_flags, .exit_signal = SIGCHLD};

    if (version_of(leaf) == 2) {
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = (uint64_t)leaf->files.folder_fds[0];
    }
    if (wanted_pid != 0) {
        arguments.set_tid = (uintptr_t)&wanted_pid;
        arguments.set_tid_size = 1;
    }
    if (arguments.flags == 0 && wanted_pid == 0)
        return fork();
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

int cgroup_leaf_enter(const struct cgroup_leaf *leaf)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < CONTROLLER_COUNT; i++)
        if (leaf->files.tasks_fds[i] >= 0)
            status = fd_write_all(leaf->files.tasks_fds[i], "0", 1);
    return status;
}

/* Swap is limited too, or a job could use more than its memory limit. The files are missing on
 * hosts that do not account for swap. Version 1 limits memory and swap together. */
static int swap_limit(struct cgroup_leaf *leaf, uint64_t bytes)
{
    bool is_version2 = version_of(leaf) == 2;
    int status = cgroup_file_write_number(&leaf->files, CGROUP_SWAP_LIMIT, is_version2 ? 0 : bytes);

    if (status != -ENOENT)
        return status;
    return is_version2 ? 0 : cgroup_file_write(&leaf->files, CGROUP_SWAPPINESS, "0");
}

/* In version 1, the limit with swap may never be below the one without. */
static int memory_limit(struct cgroup_leaf *leaf, uint64_t bytes)
{
    uint64_t before = leaf->memory_limit_bytes;
    bool swap_is_first = version_of(leaf) == 2 || (before != 0 && bytes > before);

    if (bytes == before)
        return 0;

    int status = swap_is_first ? swap_limit(leaf, bytes) : 0;
    if (status == 0)
        status = cgroup_file_write_number(&leaf->files, CGROUP_MEMORY_LIMIT, bytes);
    if (status == 0 && !swap_is_first)
        status = swap_limit(leaf, bytes);
    leaf->memory_limit_bytes = status == 0 ? bytes : 0;
    return status;
}

static int task_limit(struct cgroup_leaf *leaf, uint64_t tasks)
{
    if (tasks == leaf->task_limit)
        return 0;

    int status = cgroup_file_write_number(&leaf->files, CGROUP_TASK_LIMIT, tasks);
    leaf->task_limit = status == 0 ? tasks : 0;
    return status;
}

static int quota_limit(struct cgroup_leaf *leaf, double cpus)
{
    struct cgroup_files *files = &leaf->files;

    if (files->tree->hierarchy_of[CONTROLLER_CPU_QUOTA] < 0 || (cpus == 0 && !leaf->has_quota))
        return 0;
    if (cpus == 0) {
        int status =
            cgroup_file_write(files, CGROUP_CPU_QUOTA, version_of(leaf) == 2 ? "max" : "-1");
        leaf->has_quota = status < 0;
        return status;
    }
    leaf->has_quota = true;
    return cgroup_file_write_number(files, CGROUP_CPU_QUOTA,
                                    (uint64_t)MAX(cpus * QUOTA_PERIOD_US, QUOTA_MIN_US));
}

int cgroup_leaf_limit(struct cgroup_leaf *leaf, const struct job_limits *limits)
{
    if (version_of(leaf) == 0)
        return 0;

    int status = memory_limit(leaf, limits->memory_bytes);
    if (status == 0)
        status = task_limit(leaf, limits->tasks);
    return status < 0 ? status : quota_limit(leaf, limits->cpus);
}

static int meters_read(struct cgroup_leaf *leaf, uint64_t *ret_cpu_us, uint64_t *ret_refused)
{
    bool is_version2 = version_of(leaf) == 2;
    uint64_t cpu = 0;

    int status =
        cgroup_file_read(&leaf->files, CGROUP_CPU_USAGE, is_version2 ? "usage_usec " : "", &cpu);
    if (status < 0)
        return status;

    *ret_cpu_us = is_version2 ? cpu : cpu / 1000;
    return cgroup_file_read(&leaf->files, CGROUP_TASK_EVENTS, "max ", ret_refused);
}

int cgroup_leaf_start_meters(struct cgroup_leaf *leaf)
{
    if (version_of(leaf) == 0)
        return 0;
    int status = meters_read(leaf, &leaf->cpu_before_us, &leaf->refused_forks_before);
    /* Version 2 cannot reset the peak, which is why its cgroups are never reused. */
    if (status == 0 && version_of(leaf) == 1 && leaf->memory_limit_bytes != 0)
        status = cgroup_file_write(&leaf->files, CGROUP_MEMORY_PEAK, "0");
    return status;
}

void cgroup_leaf_discount(struct cgroup_leaf *leaf, int64_t cpu_us)
{
    leaf->cpu_before_us += (uint64_t)cpu_us;
}

bool cgroup_leaf_has_been_full(struct cgroup_leaf *leaf)
{
    uint64_t figure = 0;

    if (version_of(leaf) == 2)
        return cgroup_file_read(&leaf->files, CGROUP_MEMORY_EVENTS, "oom ", &figure) == 0 &&
               figure > 0;

    cgroup_file_read(&leaf->files, CGROUP_MEMORY_PEAK, "", &figure);
    return figure + PEAK_SLACK_BYTES >= leaf->memory_limit_bytes;
}

/* An out-of-memory kill is the job's fault only if the job reached its own limit. Otherwise the
 * host ran short. */
static int memory_measure(struct cgroup_leaf *leaf, struct usage *usage)
{
    uint64_t kills = 0;

    /* Version 2 reports a peak only from Linux 5.19 on. Before that, the caller uses the figure
     * from wait4. */
    cgroup_file_read(&leaf->files, CGROUP_MEMORY_PEAK, "", &usage->memory_peak_bytes);

    int status = cgroup_file_read(&leaf->files, CGROUP_MEMORY_EVENTS, "oom_kill ", &kills);
    if (status < 0 || kills == 0)
        return status;

    usage->hit_memory_limit = cgroup_leaf_has_been_full(leaf);
    usage->hit_host_memory = !usage->hit_memory_limit;
    return 0;
}

int cgroup_leaf_measure(struct cgroup_leaf *leaf, struct usage *ret_usage)
{
    struct usage usage = {0};
    uint64_t cpu_us = 0;
    uint64_t refused_forks = 0;

    if (version_of(leaf) == 0)
        return 0;
    int status = meters_read(leaf, &cpu_us, &refused_forks);
    if (status == 0)
        status = memory_measure(leaf, &usage);
    if (status < 0)
        return status;

    usage.cpu_us = (int64_t)(cpu_us - leaf->cpu_before_us);
    usage.hit_task_limit = refused_forks > leaf->refused_forks_before;
    *ret_usage = usage;
    return 0;
}
