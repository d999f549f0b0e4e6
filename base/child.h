/* child.h: Runs a function in a forked process, for steps that cannot be undone, such as a change
 * of user or namespace. */
#pragma once
#include <sys/types.h>

/* Exits from a child process. `status` is 0 or a negative errno, which child_await returns. */
_Noreturn void child_exit(int status);

/* Waits for a child and returns its status, or -EINTR if a signal ended it. */
int child_await(pid_t pid);

/* Runs `work` in a forked child, waits for it, and returns its result. */
int child_run(int (*work)(void *context), void *context);
