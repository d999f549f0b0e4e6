/* handover.h: Turns an executor into a Python that has already started, from which jobs are forked.
 *
 * With its root and filter in place, the executor runs 'python3 /sandbox/main.py' with a library of
 * ours preloaded. When Python has started up and is about to open that file, the library takes over
 * and carries on as the executor. Each sandbox's entry process is then a fork of that Python, and
 * once it is confined like any other, it runs the file in place of an exec. The executor itself
 * runs no job's code. */
#pragma once

#include <linux/filter.h>

#include "workers/launcher/host/host.h"

/* Names the descriptor of a file that holds this structure. */
#define HANDOVER_VARIABLE "SANDGATE_HANDOVER"

struct handover {
    struct host host; /* Its pointers mean nothing on the other side. */
    unsigned executor_number;
    int worker_fd;
    int library_fd;
    int output_fds[2]; /* They give what Python writes to its stdout and stderr as it starts. */
    struct sock_filter job_filter[BPF_MAXINSNS];
    struct sock_filter affinity_filter[BPF_MAXINSNS];
};

/* Returns only if it fails. */
int handover_exec(const struct host *host, unsigned executor_number, int worker_fd);
