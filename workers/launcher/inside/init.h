/* init.h: pid 1 of a sandbox. It reaps, passes signals on, and ends the whole tree. */
#pragma once
#include "workers/launcher/sandbox.h"

/* Runs in the child that has just got the sandbox's namespaces. */
_Noreturn void init_main(const struct sandbox *sandbox, int lane_fd, int entry_lane_fd);
