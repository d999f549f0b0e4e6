/* program.h: Starts Sandgate's other programs, which are installed side by side. */
#pragma once
#include <stddef.h>
#include <sys/types.h>

/* The exit code for "bad usage, or Sandgate itself failed". */
#define EXIT_SANDGATE 125
/* As a shell has it. */
#define EXIT_SIGNALED(number) (128 + (number))
/* The exit code for "the gate denied it". */
#define EXIT_DENIED 77

/* Where a started program finds the first descriptor that was passed to it. */
#define PROGRAM_FIRST_FD 3

/* Call first in main: opens any closed standard descriptor, and ignores SIGPIPE and SIGXFSZ. */
void program_init(void);

/* The path of a program in the folder of this one. The caller frees it. */
char *program_path(const char *name);

/* Starts argv[0] from that folder, in a process group of its own so that Ctrl-C reaches only its
 * parent, with no standard input or output. `fds` become its descriptors 3, 4 and so on. */
int program_spawn(char *const argv[], const int *fds, size_t fd_count, pid_t *ret_pid);

/* Waits for a child to end, and kills it after `patience_ms`. Returns its wait status. */
int program_reap(pid_t pid, int patience_ms);

/* Ends this process with that code if it is still there after so long. Closing NNG can hang. */
void program_exit_within(unsigned seconds, int exit_code);

/* Lets this process open as many files as its hard limit allows. */
void program_raise_file_limit(void);

/* How many processors this process may use. */
unsigned program_core_count(void);
