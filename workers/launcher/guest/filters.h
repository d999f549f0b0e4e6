/* filters.h: Holds the seccomp filters that make up for faults of gVisor's older releases. */
#pragma once
#include "workers/launcher/host/filter.h"

/* This filter keeps the programs of root's jobs from becoming another user. It fixes only the real
 * user id. A program may still change its effective one, as sudo does, because on any kernel such a
 * program can make itself root again. */
struct filter filter_for_real_user(void);

/* This filter answers a write of no bytes to standard output or error. On a terminal, releases
 * before February 2024 would block for ever, and Python makes such writes when it prints a
 * traceback. */
struct filter filter_for_empty_writes(void);
