/* filter.h: Builds and loads the seccomp filters.
 *
 * Loading a long allow-list costs more than the rest of a sandbox together. So an executor loads it
 * once, with the few calls that building a sandbox takes, and each job adds a tiny filter that
 * takes those away again. */
#pragma once
#include <linux/filter.h>
#include <stdbool.h>

#include "base/arena.h"

struct filter {
    struct sock_fprog program;
};

/* The first is the allow-list, and stands alone. The others take calls away, and can be
 * combined. */
enum filter_part {
    FILTER_EXECUTOR = 1,
    FILTER_JOB = 1 << 1,
    FILTER_HOST_WRITER = 1 << 2, /* For a job that can write in a host folder. */
    FILTER_WATCHDOG = 1 << 3,    /* For a job that no cgroup holds. */
    FILTER_HELD = 1 << 4,
    FILTER_INLINE = 1 << 5,
    FILTER_AFFINITY = 1 << 6, /* For a job whose `cpus` is held by its affinity. */
};

/* The program lives in the arena. */
int filter_compile(unsigned parts, struct arena *arena, struct filter *ret_filter);

/* Also sets no_new_privs. */
int filter_load(const struct filter *filter);
