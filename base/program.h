/* program.h: Starts Sandgate's other programs, which are installed side by side. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* This exit code means bad usage, or a failure of Sandgate itself. */
#define EXIT_SANDGATE 125
/* This is the exit code that a shell reports for a signal. */
#define EXIT_SIGNALED(number) (128 + (number))
/* This exit code means that the gate denied the request. */
#define EXIT_DENIED 77

/* A started program finds its first passed descriptor at this number. */
#define PROGRAM_FIRST_FD 3

/* Call this first in main. It opens any closed standard descriptor, and ignores SIGPIPE and
 * SIGXFSZ. */
void program_init(void);

/* Returns the path of a program that is installed beside this one. The caller frees it. */
char *program_path(const char *name);

/* Starts the program argv[0], which is installed beside this one, with no standard input or output.
 * It gets its own process group, so that Ctrl-C reaches only its parent. `fds` become its
 * descriptors 3, 4 and so on. */
int program_spawn(char *const argv[], const int *fds, size_t fd_count, pid_t *ret_pid);

/* Waits for a child to end, and kills it after `timeout_ms`. Returns its wait status. */
int program_reap(pid_t pid, int timeout_ms);

/* Whether a child ended by that signal, or was a shell that reported it as an exit code. */
bool wait_status_is_signal(int wait_status, int signal);

/* Arranges for this process to exit with that code if it is still running after `seconds`. This
 * guards against NNG hanging while it closes. */
void program_exit_within(unsigned seconds, int exit_code);

/* Lets this process open as many files as its hard limit allows. */
void program_raise_file_limit(void);

/* Returns the number of processors that this process may use. */
unsigned program_core_count(void);
