/* executors_private.h: Declares what the two files that implement executors.h share. */
#pragma once
#include "workers/linux/executors.h"

struct executor {
    TAILQ_ENTRY(executor) link; /* Links it into `parked` while it has a sandbox ready. */
    struct executors *executors;
    int fd;
    struct event *readable;
    struct run_request *request;
    bool is_parked;
    bool is_tentative; /* It is an extra executor that has not built a sandbox yet. */
};

TAILQ_HEAD(run_requests, run_request);

struct executors {
    struct executors_settings settings;
    struct event_base *loop;
    pid_t launcher_pid;
    int held_init_fd;  /* -1 unless the executors are a held sandbox's. */
    int orders_fd;     /* The socket for ordering more executors from the launcher, or -1. */
    unsigned open_end; /* The entries of `all` from this index on have never been used. */
    struct report host;
    struct executor *all;
    TAILQ_HEAD(, executor) parked;
    struct run_requests waiting; /* The worker's number of tasks bounds this. */
    bool has_started;
    bool is_broken;
    bool has_failed_to_grow;
    struct event *review;
    struct event *start_deadline; /* NULL unless the launcher is starting. */
    struct failure start_failure; /* Its step is empty unless the start has failed. */
    struct event *shrink;
};

/* executors.c */

/* Makes a pool that has no executors yet. */
struct executors *executors_make(struct event_base *loop, const struct executors_settings *settings,
                                 int held_init_fd);

/* Tells the pool's owner that it is of no more use, and has the waiting runs end. */
void executors_break(struct executors *executors);

/* Adds an executor to the pool. It owns `fd`, which is its socket, until it is closed. */
void executor_watch(struct executors *executors, struct executor *executor, int fd);
void executor_close(struct executor *executor);

/* Offers the sandbox that the executor has built to the waiting runs. */
void executor_park(struct executor *executor);

/* executors_launch.c */

/* Handles the first report of a launcher that was started without waiting. */
void executors_take_first_report(struct executor *executor);
