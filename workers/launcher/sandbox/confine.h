/* confine.h: Drops every privilege that a job may not have. Every process that touches a job's
 * files is confined first, whether it is the program or a helper of ours. */
#pragma once
#include "workers/launcher/host/host.h"

/* Switches to the sandbox's single user, or to an image's root. The process keeps its capabilities
 * until it is confined. */
int user_assume(const struct host *host);

/* Enters the user namespace of an executor's jobs, and then works like user_assume. */
int user_join(const struct host *host, int users_fd);

/* This set-up step drops the capabilities that no job of that host may ever gain. */
int capabilities_bound(void *context);

/* Call both of these, after user_assume and the last mount. A process may wait for its job between
 * them. In a held sandbox it keeps its capabilities until the second, so that other jobs cannot
 * tamper with it. They do nothing in the unconfined mode. */
int confine_begin(const struct host *host, struct failure *failure);
int confine_finish(const struct host *host, struct failure *failure);

/* Loads the seccomp filters that all of an executor's jobs inherit. */
int confine_executor(const struct host *host);

/* Applies the confinement that all the jobs of a held sandbox share. Call it after the last mount.
 * For each job, the two functions above then do the rest, including user_assume. */
int confine_held_init(const struct host *host);

/* This set-up step makes the kernel kill jobs before the worker if the host runs short of
 * memory. */
int oom_score_raise(void *context);

/* Call this after confine_finish. It forbids new processes, sockets, and writing outside the home.
 */
int confine_inline(const struct host *host);

/* Call this once the process is the job's user on an image. */
int confine_image_user(const struct host *host);

/* An image's root calls these before and after it becomes another user, to keep its rights over the
 * image's files. Only a file call may do that, and never a process that becomes a program. */
int file_rights_reserve(void);
int file_rights_regain(void);
