/* monitor.h: A monitor is the process on the host that watches one running held sandbox. It is the
 * init process's parent. It holds the sandbox to its disk quota, and pauses it for checkpoints. */
#pragma once
#include <sys/types.h>

#include "workers/isolation/view.h"

struct monitor;

/* Call this when the init process has its user namespace, but has not been told to go on. It waits
 * for any checkpoint or restore of the sandbox to end. The monitor borrows the sandbox's folder and
 * the socket that executors send to. */
int monitor_new(pid_t held_init_pid, int folder_fd, int requests_fd,
                const struct disk_parameters *parameters, struct monitor **ret_monitor);

/* Returns when the init process has exited. It reports the sandbox's footprint on `worker_fd`. */
void monitor_serve(struct monitor *monitor, int worker_fd);

/* Accepts NULL. */
void monitor_free(struct monitor *monitor);
