/* job.h: Defines a job as the broker holds it in memory. Only lifecycle.c moves a job between
 * phases.
 *
 *     ADMITTING -> [UPLOADING | AWAITING_APPROVAL | HELD] -> QUEUED -> LEASING -> RUNNING
 *         |                          ^___________________________|_________|__________|
 *         |                         (reviewed, lease failed, retry, handed back)
 *         '-> RUNNING, when a slot is free and the lease shares the admission's commit
 *
 * Any phase after ADMITTING can go on to FINISHING, and then FINISHED. */
#pragma once
#include "base/identifier.h"
#include "broker/broker.h"

#define SIGNAL_KEYS_KEPT 16

#define APPROVAL_PENDING "pending"
#define APPROVAL_GRANTED "granted"
#define APPROVAL_REJECTED "rejected"
#define APPROVAL_EXPIRED "expired"

enum phase {
    PHASE_ADMITTING, /* Its row is being written. */
    PHASE_UPLOADING, /* Its chunked files have not all arrived. */
    PHASE_AWAITING_APPROVAL,
    PHASE_HELD, /* The gate has yet to decide on it again, or its sandbox's worker is away. */
    PHASE_QUEUED,
    PHASE_LEASING, /* It has a slot, and the lease is being written. */
    PHASE_RUNNING,
    PHASE_FINISHING, /* Its result is being written. */
    PHASE_FINISHED,
};

/* For a job that is not in the registry, but follows its row in a shared store. */
struct remote_job {
    bool is_one;
    bool is_arriving; /* This broker is its owner broker, once it has all its streams. */
    bool is_fetching;
    const char *owner_broker;
    int64_t revision;
    int64_t used_ms;
};

struct job {
    struct broker *broker;
    struct arena *arena;
    unsigned references;
    char id[IDENTIFIER_SIZE];
    const char *owner;
    PbJobMetadata *metadata;
    const struct grant *grant; /* The latest; NULL until a recovered job has been reviewed. */
    const struct grant *leased_grant; /* What its latest lease was under; NULL after a restart. */
    enum phase phase;
    uint32_t attempt; /* How many times it has been leased. */
    uint32_t term;    /* How many times its owner broker has changed. */
    struct remote_job remote;
    int64_t created_ms;
    int64_t queued_us;
    int64_t waited_us;

    /* The registry's. */
    TAILQ_ENTRY(job) registry_link;
    struct account *account;
    bool is_running;
    bool is_waiting;
    uint64_t waiting_bytes;

    /* Only reauthorization.c uses these. */
    TAILQ_ENTRY(job) reauthorization_link;
    bool is_being_reauthorized;

    /* In its worker group's queue while QUEUED, and in its worker's list while it has one. */
    TAILQ_ENTRY(job) place_link;
    struct worker_group *group;
    struct queue *queue;
    bool has_had_turn;
    struct worker *worker;
    char worker_id[IDENTIFIER_SIZE]; /* Of the latest lease; it outlasts `worker`. */
    bool worker_is_embedded;
    bool has_yielded; /* It is still its worker's, but another job may have its slot. */

    uint64_t sizes[STREAM_COUNT];          /* With what a background job has dropped. */
    uint64_t skipped[OUTPUT_STREAM_COUNT]; /* A remote job never got the bytes before these. */
    uint64_t stdin_taken;                  /* How far the worker has read. */
    bool is_spooled;                       /* Else a finished job's output is in `output`. */
    Bytes output[OUTPUT_STREAM_COUNT];
    bool has_lost_output;
    bool has_expired; /* Its output has been removed. */
    PbResult *result;
    PbResult *imposed_result; /* Why we stopped it, if that was not a plain cancel. */

    struct calls watchers; /* Woken whenever anything above changes. */
    bool is_caller_away;   /* It does not start until its caller has come back. */
    uint64_t attachment;   /* An attached job's connection; 0 while it has none. */
    struct event *attachment_timer;
    struct event *phase_timer; /* The deadline of an upload or approval, or a pause in writing. */
    uint64_t *signal_keys;
    unsigned signal_key_count;
};

/* With one reference. Copies the metadata. */
struct job *job_new(struct broker *broker, const char *id, const PbJobMetadata *metadata);

/* NULL if the row is damaged. An unfinished job is left in PHASE_ADMITTING. */
struct job *job_from_row(struct broker *broker, const struct job_row *row);

/* Makes it the finished job of that row. A result that is damaged becomes an error. */
void job_adopt_result(struct job *job, const struct job_row *row);

/* Whether it is unfinished, and not for this broker to change. */
bool job_is_elsewhere(const struct job *job);

struct job *job_retain(struct job *job);

/* Accepts NULL. */
void job_release(struct job *job);
DEFINE_RELEASE(struct job *, job_release)

/* Whether it has a grant that is up to date, and any approval that the grant asks for. */
bool job_is_cleared(const struct job *job);
bool job_awaits_approval(const struct job *job);

/* A job in a held sandbox does not: it goes straight to the sandbox's worker. */
bool job_takes_slot(const struct job *job);

/* Whether its owner's quota, and its owner's share of the workers, let one more job run. */
bool job_is_within_quota(const struct job *job);

/* What callers are told: one of the STATE_ names. */
char *job_state(const struct job *job);

/* The attempt that its present output belongs to. */
uint32_t job_output_attempt(const struct job *job);

/* The row for its present state. Nothing in it points into what the loop may change. */
struct job_row job_to_row(const struct job *job, struct arena *arena);

PbJobStatus *job_to_status(const struct job *job, struct arena *arena);

/* The size of its output streams together. */
uint64_t job_output_size(const struct job *job);

/* Removes a finished job's output from the spool and from memory. Its row is the caller's task. */
void job_output_expire(struct job *job);

/* Says why job_stream_read failed. Returns a negative errno. */
int job_stream_explain(const struct job *job, int status, struct error *error);

int job_stream_read(const struct job *job, enum stream stream, uint64_t offset, size_t size_max,
                    struct arena *arena, Bytes *ret_data);

/* The first offset that can be read. It is 0 unless a background job has dropped output. */
uint64_t job_stream_start(const struct job *job, enum stream stream);

/* Those offsets; NULL if they are all 0. */
PbOffsets *job_dropped(const struct job *job, struct arena *arena);

/* Adds to a stream's spool file. Bytes that it already has are skipped; -ESPIPE after a gap. */
int job_stream_append(struct job *job, enum stream stream, uint64_t offset, Bytes data);

void job_wake(struct job *job);
