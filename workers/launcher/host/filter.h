/* filter.h: Builds and loads the seccomp filters.
 *
 * Loading a long allow-list takes more time than building the rest of a sandbox. So an executor
 * loads the list once, together with the few calls that it needs to build sandboxes. Each job then
 * adds a tiny filter that removes those calls. */
#pragma once
#include <linux/filter.h>
#include <stdbool.h>

#include "base/arena.h"

struct filter {
    struct sock_fprog program;
};

/* The first part is the allow-list, and is compiled alone. The others forbid calls, and can be
 * combined. */
enum filter_part {
    FILTER_EXECUTOR = 1,
    FILTER_JOB = 1 << 1,
    FILTER_HOST_WRITER = 1 << 2, /* For a job that can write in a host folder. */
    FILTER_WATCHDOG = 1 << 3,    /* For a job that has no cgroup. */
    FILTER_HELD = 1 << 4,
    FILTER_INLINE = 1 << 5,
    FILTER_AFFINITY = 1 << 6,     /* For a job whose `cpus` limit is enforced by its affinity. */
    FILTER_SYSINFO = 1 << 7,      /* This forbids nothing. It passes sysinfo to a listener. */
    FILTER_RUNSC = 1 << 8,        /* This forbids nothing either. It lets runsc start sooner. */
    FILTER_RUNSC_WRITER = 1 << 9, /* For a runsc that can write in a host folder. */
};

/* The program lives in the arena. */
int filter_compile(unsigned parts, struct arena *arena, struct filter *ret_filter);

/* A caller that lacks CAP_SYS_ADMIN also gets no_new_privs, as the kernel requires. */
int filter_load(const struct filter *filter);

/* Does the same, and gives the descriptor that hears of the calls which the filter passes on. */
int filter_load_with_listener(const struct filter *filter, int *ret_listener_fd);
