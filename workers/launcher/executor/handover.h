/* handover.h: Turns an executor into a Python that has already started, from which jobs are forked.
 *
 * Once its root and its filter are in place, the executor runs 'python3 /sandbox/main.py' with a
 * library of ours preloaded. When Python has started up and is about to open that file, the library
 * takes control, and carries on as the executor. Each sandbox's entry process is then a fork of
 * that Python. It is confined like any other, and then runs the file without an exec. The executor
 * itself never runs a job's code. */
#pragma once

#include <linux/filter.h>

#include "workers/launcher/host/host.h"

/* This variable gives the descriptor of a file that holds a struct handover. */
#define HANDOVER_VARIABLE "SANDGATE_HANDOVER"

struct handover {
    struct host host; /* The pointers in it are not valid after the exec. */
    unsigned executor_number;
    int worker_fd;
    int library_fd;
    int output_fds[2]; /* They give what Python writes to its stdout and stderr as it starts. */
    struct sock_filter job_filter[BPF_MAXINSNS];
    struct sock_filter affinity_filter[BPF_MAXINSNS];
};

/* Returns only if it fails. */
int handover_exec(const struct host *host, unsigned executor_number, int worker_fd);
