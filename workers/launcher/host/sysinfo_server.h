/* sysinfo_server.h: Makes the sysinfo system call report a job's memory limit as the machine's
 * memory.
 *
 * Runtimes such as Java size their heap from that call. If they saw the host's memory, they would
 * let garbage grow until the job was killed. A seccomp filter passes each call to a server process,
 * of which a launcher has one. This is not a barrier: if the server cannot answer, the kernel does.
 *
 * The server learns the limit from the caller's RLIMIT_RSS, which Linux stores but never enforces.
 * So it needs no list of jobs, and also serves the processes that a job leaves in a held sandbox.
 */
#pragma once
#include "workers/launcher/host/filter.h"

/* A process can have only one filter with a listener, and some container managers install one. This
 * tells whether ours can still be loaded. */
bool sysinfo_server_is_possible(const struct filter *filter);

/* Starts the server, and gives the socket that takes its listeners. The server exits when every
 * copy of that socket is closed, and every process that it serves has ended. */
int sysinfo_server_start(int *ret_fd);

/* Loads the filter, so that the server answers this process and all its descendants. It closes
 * `server_fd`, and does nothing if that is -1. */
int sysinfo_server_join(int server_fd, const struct filter *filter);
