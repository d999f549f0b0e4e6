#include "workers/launcher/cgroup_leaf.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

/* The kernel's defaults and minimum for a processor quota. */
#define QUOTA_PERIOD_US 100000
#define QUOTA_MIN_US 1000
/* A refused charge may be for a huge page, so the peak can stop this far short of the limit. */
#define PEAK_SLACK_BYTES (4 * MIB)

static int fd_of(const struct cgroup_leaf *leaf, enum controller controller)
{
    return leaf->fds[leaf->tree->hierarchy_of[controller]];
}

static int number_write(int fd, const char *name, uint64_t value)
{
    char text[24];

    snprintf(text, sizeof(text), "%" PRIu64, value);
    return file_set(fd, name, text);
}

/* With a `key` such as "oom_kill ", the number on the line that starts with it. */
static int number_read(int fd, const char *name, const char *key, uint64_t *ret_value)
{
    char text[1024];
    int status = file_peek(fd, name, text, sizeof(text));
    if (status < 0)
        return status;

    const char *line = text;
    while (!text_starts_with(line, key)) {
        line = strchr(line, '\n');
        if (line++ == NULL)
            return -ENODATA;
    }
    *ret_value = strtoull(line + strlen(key), NULL, 10);
    return 0;
}

void cgroup_leaf_init(struct cgroup_leaf *leaf, const struct cgroup_tree *tree, unsigned number)
{
    *leaf = (struct cgroup_leaf){.tree = tree, .fds = {-1, -1, -1, -1}};
    snprintf(leaf->name, sizeof(leaf->name), "lane-%u", number);
}

int cgroup_leaf_open(struct cgroup_leaf *leaf)
{
    for (size_t i = 0; i < leaf->tree->hierarchy_count; i++) {
        int tree_fd = leaf->tree->hierarchies[i].fd;

        if (leaf->fds[i] >= 0)
            continue;
        /* If the last job's cgroup could not be removed then, it must go now. */
        if (mkdirat(tree_fd, leaf->name, 0700) < 0 &&
            (errno != EEXIST || unlinkat(tree_fd, leaf->name, AT_REMOVEDIR) < 0 ||
             mkdirat(tree_fd, leaf->name, 0700) < 0))
            return -errno;
        leaf->fds[i] = openat(tree_fd, leaf->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (leaf->fds[i] < 0)
            return -errno;
    }
    return 0;
}

void cgroup_leaf_close(struct cgroup_leaf *leaf)
{
    int memory = leaf->tree->hierarchy_of[CONTROLLER_MEMORY];

    if (leaf->tree->version == 0)
        return;
    fd_release(&leaf->fds[memory]);
    unlinkat(leaf->tree->hierarchies[memory].fd, leaf->name, AT_REMOVEDIR);
}

pid_t cgroup_leaf_fork(const struct cgroup_leaf *leaf)
{
    if (leaf->tree->version != 2)
        return fork();

    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP,
        .exit_signal = SIGCHLD,
        .cgroup = (uint64_t)leaf->fds[0],
    };
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

int cgroup_leaf_enter(const struct cgroup_leaf *leaf)
{
    int status = 0;

    if (leaf->tree->version == 1)
        for (size_t i = 0; status == 0 && i < leaf->tree->hierarchy_count; i++)
            status = file_set(leaf->fds[i], "tasks", "0");
    return status;
}

/* Swap would let a job hold more than its limit. Its files are missing where it is not counted. */
static int memory_limit(const struct cgroup_leaf *leaf, uint64_t bytes)
{
    int fd = fd_of(leaf, CONTROLLER_MEMORY);
    int status;

    if (leaf->tree->version == 2) {
        status = file_set(fd, "memory.swap.max", "0");
        return status < 0 && status != -ENOENT ? status : number_write(fd, "memory.max", bytes);
    }
    status = number_write(fd, "memory.limit_in_bytes", bytes);
    if (status == 0)
        status = number_write(fd, "memory.memsw.limit_in_bytes", bytes);
    return status == -ENOENT ? file_set(fd, "memory.swappiness", "0") : status;
}

static int quota_limit(struct cgroup_leaf *leaf, double cpus)
{
    if (leaf->tree->hierarchy_of[CONTROLLER_CPU_QUOTA] < 0 || (cpus == 0 && !leaf->has_quota))
        return 0;

    int fd = fd_of(leaf, CONTROLLER_CPU_QUOTA);
    const char *name = leaf->tree->version == 2 ? "cpu.max" : "cpu.cfs_quota_us";
    if (cpus == 0) {
        int status = file_set(fd, name, leaf->tree->version == 2 ? "max" : "-1");
        leaf->has_quota = status < 0;
        return status;
    }
    leaf->has_quota = true;
    return number_write(fd, name, (uint64_t)MAX(cpus * QUOTA_PERIOD_US, QUOTA_MIN_US));
}

int cgroup_leaf_limit(struct cgroup_leaf *leaf, const struct job_limits *limits)
{
    if (leaf->tree->version == 0)
        return 0;

    int status = memory_limit(leaf, limits->memory_bytes);
    if (status == 0)
        status = number_write(fd_of(leaf, CONTROLLER_PIDS), "pids.max", limits->tasks);
    return status < 0 ? status : quota_limit(leaf, limits->cpus);
}

static int meters_read(const struct cgroup_leaf *leaf, uint64_t *ret_cpu_us, uint64_t *ret_refused)
{
    int fd = fd_of(leaf, CONTROLLER_CPU_USAGE);
    bool is_version2 = leaf->tree->version == 2;
    uint64_t cpu = 0;
    int status = is_version2 ? number_read(fd, "cpu.stat", "usage_usec ", &cpu)
                             : number_read(fd, "cpuacct.usage", "", &cpu);
    if (status < 0)
        return status;

    *ret_cpu_us = is_version2 ? cpu : cpu / 1000;
    return number_read(fd_of(leaf, CONTROLLER_PIDS), "pids.events", "max ", ret_refused);
}

int cgroup_leaf_start_meters(struct cgroup_leaf *leaf)
{
    if (leaf->tree->version == 0)
        return 0;
    return meters_read(leaf, &leaf->cpu_before_us, &leaf->refused_forks_before);
}

void cgroup_leaf_discount(struct cgroup_leaf *leaf, int64_t cpu_us)
{
    leaf->cpu_before_us += (uint64_t)cpu_us;
}

/* A kill is the job's fault only if its own limit was reached; else the host ran short. */
static int memory_measure(const struct cgroup_leaf *leaf, uint64_t limit_bytes, struct usage *usage)
{
    int fd = fd_of(leaf, CONTROLLER_MEMORY);
    bool is_version2 = leaf->tree->version == 2;
    uint64_t kills = 0;
    uint64_t own_shortages = 0;

    /* Version 2 has a peak only from Linux 5.19 on. The caller has another source. */
    number_read(fd, is_version2 ? "memory.peak" : "memory.max_usage_in_bytes", "",
                &usage->memory_peak_bytes);
    int status =
        number_read(fd, is_version2 ? "memory.events" : "memory.oom_control", "oom_kill ", &kills);
    if (status < 0 || kills == 0)
        return status;

    if (is_version2)
        status = number_read(fd, "memory.events", "oom ", &own_shortages);
    else
        own_shortages = usage->memory_peak_bytes + PEAK_SLACK_BYTES >= limit_bytes;
    usage->hit_memory_limit = own_shortages > 0;
    usage->hit_host_memory = own_shortages == 0;
    return status;
}

int cgroup_leaf_measure(const struct cgroup_leaf *leaf, const struct job_limits *limits,
                        struct usage *ret_usage)
{
    struct usage usage = {0};
    uint64_t cpu_us = 0;
    uint64_t refused_forks = 0;

    if (leaf->tree->version == 0)
        return 0;
    int status = meters_read(leaf, &cpu_us, &refused_forks);
    if (status == 0)
        status = memory_measure(leaf, limits->memory_bytes, &usage);
    if (status < 0)
        return status;

    usage.cpu_us = (int64_t)(cpu_us - leaf->cpu_before_us);
    usage.hit_task_limit = refused_forks > leaf->refused_forks_before;
    *ret_usage = usage;
    return 0;
}
