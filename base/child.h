/* child.h: Runs a function in a forked process, for steps that cannot be undone, such as a change
 * of user or namespace. */
#pragma once
#include <sys/types.h>

/* Ends a child, with 0 or a negative errno for child_await to return. */
_Noreturn void child_exit(int status);

/* -EINTR if a signal ended it. */
int child_await(pid_t pid);

/* Forks, and waits for what `work` returns there. */
int child_run(int (*work)(void *context), void *context);
