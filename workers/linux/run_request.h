/* run_request.h: Translates a run into the order and the descriptors that an executor takes, and
 * the executor's last report back into the run's. */
#pragma once
#include "workers/isolation/run.h"
#include "workers/launcher/protocol/protocol.h"
#include "workers/linux/executors.h"

struct run_request {
    struct run *run;
    struct order order;
    int fds[JOB_FD_COUNT]; /* These are closed once they have been sent. */
    int manifest_fd;
    int note_fd;
    int cell_fd;
    struct warm_snapshot *warm_snapshot; /* NULL for a run that starts cold. */

    /* executors.c maintains these. */
    TAILQ_ENTRY(run_request) link;
    struct executors *executors;
    struct executor *executor; /* NULL while it waits for one. */
};

/* Takes the run's descriptors. `own_path` is as in struct order. */
int run_request_new(struct run *run, const char *own_path, struct run_request **ret_request);

/* Frees the request without calling the run back. Accepts NULL. */
void run_request_free(struct run_request *request);

/* Frees the request, and then tells the run that it has ended. */
void run_request_end(struct run_request *request, const struct report *ended);

struct job_limits job_limits_of(const PbLimits *limits);
