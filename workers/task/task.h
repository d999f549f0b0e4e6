/* task.h: A task is one attempt at one job on this worker, from its order until the broker has its
 * result. */
#pragma once
#include "proto/model/operation.h"
#include "workers/held/exec_request.h"
#include "workers/io/capture.h"
#include "workers/io/input_stream.h"
#include "workers/slots/scheduler.h"
#include "workers/task/pipeline.h"
#include "workers/task/worker.h"

/* Why a task was told to end. A later one in this list overrides an earlier one. */
enum task_stop {
    TASK_STOP_NONE,
    TASK_STOP_HAND_BACK, /* The broker queues the job again. */
    TASK_STOP_OUTPUT_LIMIT,
    TASK_STOP_CANCEL,
    TASK_STOP_FAULT,   /* `fault` becomes its result. */
    TASK_STOP_ABANDON, /* The lease is gone, so nobody is told. */
};

enum cell_stage {
    CELL_FIRST_TRY, /* A job that is not a notebook cell stays here. */
    CELL_STARTING_KERNEL,
    CELL_IN_NEW_KERNEL,
};

struct task {
    TAILQ_ENTRY(task) link;
    struct worker *worker;
    struct isolation *isolation; /* The back end that its assignment asks for. */
    struct arena *arena;
    PbHold *hold;

    PbAssignment *assignment;
    PbJob *job;
    enum operation operation;
    void *operation_request;     /* Of the type that proto/model/operation.h gives. */
    struct pipeline *pipeline;   /* NULL if it has only one stage. */
    struct judging *judging;     /* NULL if it has no judge. */
    struct provision *provision; /* NULL if it has neither an image nor a held sandbox. */
    struct building *building;   /* NULL unless it is making an image. */
    bool is_provisioned;
    bool awaits_session; /* An earlier command of its session has not ended. */
    enum cell_stage cell_stage;
    uint32_t earlier_checkpoint; /* The one that was taken before a cell's first try, or 0. */
    struct event *next_stage;
    /* The first fills the second with what the next stage needs before it can start. */
    struct input_stream *prefetch;
    struct evbuffer *prefetched;
    /* These are the blobs of the present case, if it names any. */
    struct cache_claim input_blob;
    struct cache_claim expected_blob;

    struct exec_request *request; /* NULL unless it is for a held sandbox. */
    char *processes_lost;     /* As in Result, from whichever stage came first. It may be NULL. */
    struct arena *held_arena; /* Holds that request's plan. */
    struct run run;
    struct scheduler_entry entry; /* Unused in a held sandbox. */
    uint32_t process_id;          /* This is 0 unless the job asks for it. */
    bool is_process_id_new;       /* No delivery has carried it yet. */
    bool has_started;
    bool is_running; /* True until its last run has ended. */
    bool fetches_files;
    struct input_stream *stdin_input; /* NULL if standard input is a file. */
    int stdin_file_fd;
    struct input_stream *files_input;
    struct capture *capture;
    struct capture *compiler_capture;    /* NULL unless the present stage is the compiler. */
    struct stored_cache *compiler_cache; /* NULL unless that compiler starts from a cache. */
    bool is_interactive;                 /* Its output is sent without delay. */
    const PbLocalImage *image;           /* NULL if it has none. */
    PbImage *made_image;
    struct proxy *proxy; /* NULL if the job has no network. */

    enum task_stop stop;
    struct error fault;
    PbResult *result; /* NULL while it runs, and if it is handed back. */
    struct channel_call
        *deliveries[2]; /* One chunk travels while the one before is being stored. */
    struct event *timer;
};

/* The task frees itself when it is over. */
void task_start(struct worker *worker, const PbHold *hold, const PbAssignment *assignment);

/* NULL if the worker has no such attempt. */
struct task *task_find(const struct worker *worker, const PbHold *hold);

/* Returns the capture that the present stage writes to. */
struct capture *task_capture(const struct task *task);

void task_signal(struct task *task, int signal);

void task_resize(struct task *task, const PbTerminal *size);

/* Tells the task to end. This may free it. */
void task_stop(struct task *task, enum task_stop why);
void tasks_stop(struct worker *worker, enum task_stop why);

/* stage.c calls the first of these when there may be output to send. It calls the second when the
 * last stage has ended, which may free the task. */
void task_deliver_soon(struct task *task);
void task_conclude(struct task *task);

/* Returns settings for reading that stream of the task from the broker. */
struct input_stream_settings task_input_settings(struct task *task, enum stream stream);

/* Ends the builds that are in progress, for the worker's exit. Call this before the isolation back
 * end is closed. */
void tasks_end_builds(struct worker *worker);

/* Frees all the tasks, for the worker's exit. Close the isolation back end first. */
void tasks_free(struct worker *worker);
