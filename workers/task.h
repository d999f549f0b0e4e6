/* task.h: one attempt at one job on this worker, from its order until the broker has its result. */
#pragma once
#include "workers/lanes.h"
#include "workers/worker.h"

/* Why a task was told to end. A later one in this list overrides an earlier one. */
enum task_stop {
    TASK_STOP_NONE,
    TASK_STOP_HAND_BACK, /* The broker queues the job again. */
    TASK_STOP_OUTPUT_LIMIT,
    TASK_STOP_CANCEL,
    TASK_STOP_FAULT,   /* `fault` becomes its result. */
    TASK_STOP_ABANDON, /* The lease is gone, so nobody is told. */
};

struct task {
    TAILQ_ENTRY(task) link;
    struct worker *worker;
    struct arena *arena;
    PbHold *hold;

    struct visit *visit; /* NULL unless it is for a held sandbox. */
    struct lanes *lanes; /* Valid only while it is running. NULL while a visit waits. */
    struct abilities abilities;
    struct claim claim;
    bool is_running; /* Until the claim has ended. */
    struct feed *stdin_feed;
    struct feed *files_feed;
    struct capture *capture;
    bool is_interactive; /* Its output is sent without delay. */
    int manifest_fd;
    int note_fd;
    struct proxy *proxy; /* NULL if it has no way out. */

    enum task_stop stop;
    struct error fault;
    PbResult *result; /* NULL while it runs, and if it is handed back. */
    struct channel_call *delivery;
    struct event *timer;
};

/* The task frees itself when it is over. */
void task_start(struct worker *worker, const PbHold *hold, const PbAssignment *assignment);

/* NULL if the worker has no such attempt. */
struct task *task_find(const struct worker *worker, const PbHold *hold);

void task_signal(struct task *task, int signal);

void task_resize(struct task *task, const PbTerminal *size);

/* May free the task. */
void task_stop(struct task *task, enum task_stop why);
void tasks_stop(struct worker *worker, enum task_stop why);

/* Ends the task as lost, because the broker will not give the rest of its input. */
void task_lose_input(void *context, const struct error *error);

/* For the worker's exit, after the lanes have gone. */
void tasks_free(struct worker *worker);
