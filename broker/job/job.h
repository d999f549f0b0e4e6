/* job.h: Defines a job as the broker holds it in memory, and the phases that it goes through.
 *
 *     ADMITTING -> waiting -> LEASING -> RUNNING -> FINISHING -> FINISHED
 *
 * The waiting phases are UPLOADING, AWAITING_APPROVAL, BLOCKED and QUEUED. A job goes straight from
 * ADMITTING to RUNNING if a slot is free. It goes back to waiting if its lease cannot be written or
 * its worker is lost. It can finish from any phase. */
#pragma once
#include "base/wait_queue.h"
#include "broker/core/core.h"
#include "broker/job/accounts.h"
#include "broker/store/tables/jobs.h"
#include "proto/model/operation.h"

#define SIGNAL_KEYS_KEPT 16

#define APPROVAL_PENDING "pending"
#define APPROVAL_GRANTED "granted"
#define APPROVAL_REJECTED "rejected"
#define APPROVAL_EXPIRED "expired"

enum phase {
    PHASE_ADMITTING, /* Its row is being written. */
    PHASE_UPLOADING, /* Its chunked files have not all arrived. */
    PHASE_AWAITING_APPROVAL,
    PHASE_BLOCKED, /* It waits for the gate to decide again, its caller, or its sandbox's worker. */
    PHASE_QUEUED,
    PHASE_LEASING, /* It has a slot, and the lease is being written. */
    PHASE_RUNNING,
    PHASE_FINISHING, /* Its result is being written. */
    PHASE_FINISHED,
};

TAILQ_HEAD(jobs, job);

struct job {
    struct core *core;
    struct arena *arena;
    unsigned references;
    char id[IDENTIFIER_SIZE];
    const char *owner;
    PbJobMetadata *metadata;
    enum operation operation;
    const struct grant *grant; /* The latest one. NULL until a recovered job is authorized again. */
    const struct grant *leased_grant; /* The grant of its latest lease. NULL after a restart. */
    enum phase phase;                 /* Only job_set_phase changes this. */
    uint32_t attempt;                 /* How many times it has been leased. */
    uint32_t term;                    /* How many times its owner broker has changed. */
    const char *owner_broker;         /* Valid while job_is_remote. Empty if not yet known. */
    int64_t created_ms;
    int64_t queued_us;
    int64_t waited_us;

    /* The registry maintains these. */
    struct registry *registry; /* NULL unless the job is in the registry. */
    TAILQ_ENTRY(job) registry_link;
    struct account *account;
    bool is_running;
    bool is_waiting;
    uint64_t waiting_bytes;

    /* The pool maintains these. The link is in a queue, or else in the list of a worker's jobs. */
    TAILQ_ENTRY(job) pool_link;
    struct worker_group *group;
    struct queue *queue;
    bool was_dequeued;
    struct worker *worker;
    char
        worker_id[IDENTIFIER_SIZE]; /* The worker of its latest lease, even after that has ended. */
    bool worker_is_embedded;
    bool has_yielded; /* It is still on its worker, but another job may use its slot. */

    /* The scheduler maintains these. */
    TAILQ_ENTRY(job) reauthorization_link;
    bool is_being_reauthorized;
    bool is_caller_away; /* It does not start until its caller has reconnected. */
    uint64_t attachment; /* The connection of an attached job's caller. 0 while there is none. */
    struct event *attachment_timer;
    struct event *phase_timer; /* Runs out when the job has been in its phase for too long. */

    uint64_t sizes[STREAM_COUNT];          /* These include what a background job has dropped. */
    uint64_t skipped[OUTPUT_STREAM_COUNT]; /* This broker never got the bytes before these. */
    uint64_t stdin_taken;                  /* How far the worker has read. */
    uint64_t stdout_taken;                 /* How far a reader at this broker has read. */
    bool is_spooled;                       /* If not, a finished job's output is in `output`. */
    Bytes output[OUTPUT_STREAM_COUNT];
    Bytes output_order; /* A packed OutputOrder. Only job_set_output_order changes this. */
    bool has_lost_output;
    bool has_expired;        /* Its output has been removed. */
    bool has_begun_fetching; /* Its worker waits for its image, and no reader has been told yet. */
    bool was_fetching;
    PbImage *stored_image; /* The image that it has made, which is saved with its result. */
    PbResult *result;
    PbResult *imposed_result; /* The error that the broker stopped it with, if any. */

    struct wait_queue watchers;  /* Woken when the job's state or streams change. */
    struct wait_queue held_back; /* A connection's output that waits for its reader. */
    uint64_t *signal_keys;       /* Hashes of the idempotency keys of its latest signals. */
    unsigned signal_key_count;
};

/* The job starts with one reference. Copies the metadata. */
struct job *job_new(struct core *core, const char *id, const PbJobMetadata *metadata);

/* Returns NULL if the row is damaged. An unfinished job is left in PHASE_ADMITTING. Pass a NULL
 * core on the store's thread, for a job that is only read. */
struct job *job_from_row(struct core *core, const struct job_row *row);

/* Finishes the job with the result in that row. A damaged result becomes an error. */
void job_adopt_result(struct job *job, const struct job_row *row);

struct job *job_retain(struct job *job);

/* Accepts NULL. */
void job_release(struct job *job);
DEFINE_RELEASE(struct job *, job_release)

bool phase_may_follow(enum phase next, enum phase previous);

/* Asserts that the change is legal, and cancels the phase timer. A job outside the registry only
 * reflects its row, so it may take any phase. */
void job_set_phase(struct job *job, enum phase phase);

/* Whether the job is unfinished and belongs to another broker. */
bool job_is_remote(const struct job *job);

/* Whether it may start: its grant is current, it has any approval that it needs, and its caller
 * is there. */
bool job_may_start(const struct job *job);
bool job_awaits_approval(const struct job *job);

/* A job in a held sandbox takes no slot. It goes straight to the sandbox's worker. */
bool job_takes_slot(const struct job *job);

/* Returns the state that callers see, which is one of the STATE_ names. */
char *job_state(const struct job *job);

/* Returns the number of the attempt that its present output belongs to. */
uint32_t job_output_attempt(const struct job *job);

/* Returns its row. The store's thread may read the row while the job changes. */
struct job_row job_to_row(const struct job *job, struct arena *arena);

PbJobStatus *job_to_status(const struct job *job, struct arena *arena);

/* Audits a decision about the job that no call asked for. `event_name` is recorded as the method.
 */
void job_audit(const struct job *job, const char *event_name, const struct decision *decision,
               const struct error *refusal);

/* Keeps a copy of the bytes in place of the earlier ones. */
void job_set_output_order(struct job *job, Bytes packed);

/* Notes how far a reader has come, which may let more of a connection's output in. */
void job_note_read(struct job *job, uint64_t stdout_offset);

void job_wake(struct job *job);
