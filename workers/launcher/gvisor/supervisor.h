/* supervisor.h: A supervisor is the process on the host that runs one gVisor sandbox at a time. To
 * the worker it looks like an executor, or like a held sandbox's init process and its executors. It
 * passes each job to the agent inside, and judges it against its limits. */
#pragma once
#include "base/string_list.h"
#include "workers/launcher/gvisor/runsc.h"
#include "workers/launcher/tunnel/tunnel.h"

/* The jobs' usage is read this often. */
#define TICK_MS 20
/* An agent that takes longer to answer is taken for dead. */
#define ANSWER_TIMEOUT_MS 50000

struct supervisor {
    struct runsc runsc;
    struct tunnel *tunnel;
    bool is_lost; /* The kernel has died, or the agent has broken the protocol or stalled. */
    const uint16_t *ports; /* The agent may connect to these. It may be NULL. */

    /* Gets the frames that are about a job. */
    frame_fn *on_job_frame;
    void *context;

    unsigned unanswered;
    struct failure agent_failure;
    bool has_processes;
    char obstacle[256];        /* Why they cannot be saved, or empty. */
    struct arena *files_arena; /* NULL until the first save. */
    struct string_list files;
    size_t files_bytes;

    int64_t frozen_since_us; /* 0 unless the jobs are frozen. */
    int64_t frozen_us;
};

void supervisor_init(struct supervisor *supervisor, const struct host *host,
                     const struct order *hold, frame_fn *on_job_frame, void *context);
void supervisor_done(struct supervisor *supervisor);

enum start_kind {
    START_NEW,
    START_RESTORED,  /* From the staged memory image, whose jobs were another supervisor's. */
    START_CONTINUED, /* From the image that this supervisor has just saved. */
};

/* Returns when the agent is ready. After a restore, the processes are frozen. */
int supervisor_start(struct supervisor *supervisor, enum start_kind kind, struct failure *failure);

/* Ends the kernel, and every stream. */
void supervisor_stop(struct supervisor *supervisor);

/* Works like tunnel_turn, and sets `is_lost`. */
void supervisor_turn(struct supervisor *supervisor, struct pollfd *others, size_t other_count,
                     int timeout_ms);

/* Sends a frame that the agent answers. The second function waits for all such answers. */
void supervisor_ask(struct supervisor *supervisor, enum frame_kind kind, uint32_t id);
void supervisor_await(struct supervisor *supervisor);

/* Stops or continues the jobs' processes, without waiting. It may be repeated. */
void supervisor_freeze(struct supervisor *supervisor, bool is_frozen);

/* Returns how long they have been frozen in all. */
int64_t supervisor_frozen_us(const struct supervisor *supervisor, int64_t now_us);

/* Freezes the jobs and leaves nothing on its way through the tunnel, so that the kernel can be
 * saved. It sets `has_processes`, `obstacle` and `files`. If the kernel is not saved after all,
 * call the second function. */
void supervisor_quiesce(struct supervisor *supervisor);
void supervisor_continue(struct supervisor *supervisor);

/* Returns the report that tells the worker that a sandbox is ready. */
struct report supervisor_ready_report(const struct supervisor *supervisor);
