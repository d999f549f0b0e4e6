/* init.h: This is the init process, pid 1, of a sandbox that is used once. It reaps orphans, passes
 * signals to the program, and finally kills all the job's processes. */
#pragma once
#include "workers/launcher/sandbox/sandbox.h"

/* Runs in the child that has just got the sandbox's namespaces. */
_Noreturn void init_main(const struct sandbox *sandbox, int executor_fd, int entry_executor_fd);
