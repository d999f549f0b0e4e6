/* filter.h: the seccomp filters.
 *
 * Loading a long allow-list costs more than the rest of a sandbox together. So a lane loads it
 * once, with the few calls that building a sandbox takes, and each job adds a tiny filter that
 * takes those away again. */
#pragma once
#include <linux/filter.h>
#include <stdbool.h>

#include "base/arena.h"

struct filter {
    struct sock_fprog program;
};

/* The programs live in the arena. */
int filter_compile_for_lane(struct arena *arena, struct filter *ret_filter);
int filter_compile_for_job(struct arena *arena, bool writes_host, struct filter *ret_filter);

/* Inline Python adds this one too. */
int filter_compile_for_inline(struct arena *arena, struct filter *ret_filter);

/* Also sets no_new_privs. */
int filter_load(const struct filter *filter);
