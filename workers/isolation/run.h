/* run.h: A run is one program, or one file operation, in one sandbox. A job has one run for each of
 * its stages.
 *
 * Only messages, signals and byte streams pass between the worker and a run. The worker never sees
 * the run's processes, and never seeks in a descriptor that the run has. */
#pragma once
#include "base/arena.h"
#include "proto/error.h"
#include "workers/isolation/outcome.h"
#include "workers/isolation/view.h"

enum run_stream {
    RUN_STDIN,
    RUN_STDOUT,
    RUN_STDERR,
    RUN_FILES,   /* Gives the contents of the plan's chunked files. */
    RUN_BUILT,   /* Gives the contents of the files that the compiler made. */
    RUN_FETCHED, /* Takes the contents of the files that the plan fetches. */
    RUN_STREAM_COUNT,
};

struct run_report {
    struct outcome outcome;
    struct failure failure;
    const struct error *setup_error; /* Explains ENDING_SETUP_FAILED. */
    /* If this is set, the run never got a sandbox, and this error is the job's whole result. */
    const struct error *refusal;

    PbManifest *manifest;    /* Describes RUN_FETCHED. NULL if it could not be read. */
    const char *inline_note; /* What the runner of inline Python reported, or NULL. */
    PbCellReport *cell;      /* What a notebook cell's kernel reported, or NULL. */
    bool is_warm;
};

enum run_command {
    RUN_SIGNAL, /* Sends `signal` to the program. */
    RUN_RESIZE, /* Gives its terminal the size in `rows` and `columns`. */
    RUN_STOP,
    RUN_PAUSE, /* Stops its processes and its wall clock. */
    RUN_RESUME,
    RUN_COUNT_PAUSES, /* From now on, all the time that it has been paused counts as wall time. */
};

/* The caller fills the first three parts, and keeps the run alive until `on_ended`. */
struct run {
    /* These are read only while the run is being started. */
    const PbPlan *plan;
    const PbLayout *layout; /* The host folders and image to show. NULL for none. */
    /* The plan was made from these. A back end may use them to choose a faster way to start. */
    const PbAssignment *assignment;
    const PbJob *job;
    int fds[RUN_STREAM_COUNT]; /* The back end takes them. Those that are not needed are -1. */
    uint16_t ports[SANDBOX_PORTS_MAX]; /* To listen on in the sandbox, up to the first zero. */
    bool is_inline; /* Allow no new processes, no sockets, and no writing outside the home. */
    bool has_terminal;
    /* These are only for a held sandbox. */
    const char *temporary_path; /* A folder in the sandbox to remove after the run. */
    uint64_t session_key;       /* Identifies its shell session. It is 0 if it has none. */
    uint64_t write_bytes;       /* How much the plan's files or its operation would write. */
    bool writes_only_that;      /* It runs no program, so it cannot write more. */
    bool tells_loss;            /* Its result says that the sandbox lost its processes. */

    const PbLimits *limits;
    struct run *companion; /* This run is paused and resumed together with it. It may be NULL. */
    int signal;            /* If this is set at the start, the program gets the signal at once. */
    uint16_t rows;
    uint16_t columns;

    /* None of these is called from inside a function of the back end that the caller called. */
    void (*on_listening)(void *context, int listener_fd); /* Takes a socket for one of `ports`. */
    void (*on_activity)(void *context, const struct activity *activity);
    /* If this is not NULL, it gets the number that the program has inside its sandbox. */
    void (*on_process)(void *context, int process_id);
    void (*on_ended)(void *context, const struct run_report *report); /* Called exactly once. */
    void *context;
    struct arena *arena; /* The report's messages are allocated here. */

    /* The back end sets these when it accepts the run, and clears them before `on_ended`. */
    void (*control)(struct run *run, enum run_command command);
    void *state;
    bool has_sandbox;                    /* False while the run waits for a sandbox to be built. */
    struct warm_snapshot *warm_snapshot; /* It is set only while the run is being started. */
};

/* Returns a new random path in that folder, for files that last only as long as one run. */
const char *run_temporary_path(const char *parent, struct arena *arena);

/* Passes the command to the back end. Does nothing unless a back end has the run. */
void run_command(struct run *run, enum run_command command);

/* If the run has not started yet, these take effect when it does. */
void run_signal(struct run *run, int signal);
void run_resize(struct run *run, const PbTerminal *size);
