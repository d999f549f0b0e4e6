/* job.h: one job, as the broker holds it. Only lifecycle.c moves a job between phases.
 *
 *     ADMITTING -> [UPLOADING ->] QUEUED -> LEASING -> RUNNING -> FINISHING -> FINISHED
 *         |                         ^__________|__________|   (lease failed, retry, handed back)
 *         '-> RUNNING, when a slot is free and the lease shares the admission's commit
 *
 * Any phase after ADMITTING can go straight to FINISHING. */
#pragma once
#include "base/identifier.h"
#include "broker/broker.h"

#define SIGNAL_KEYS_KEPT 16

enum phase {
    PHASE_ADMITTING, /* Its row is being written. */
    PHASE_UPLOADING, /* Its chunked files have not all arrived. */
    PHASE_QUEUED,
    PHASE_LEASING, /* It has a slot, and the lease is being written. */
    PHASE_RUNNING,
    PHASE_FINISHING, /* Its result is being written. */
    PHASE_FINISHED,
};

struct job {
    struct broker *broker;
    struct arena *arena;
    unsigned references;
    char id[IDENTIFIER_SIZE];
    const char *owner;
    PbTicket *ticket;
    const struct grant *grant;
    enum phase phase;
    uint32_t attempt; /* How many times it has been leased. */
    int64_t created_ms;
    int64_t queued_us;
    int64_t waited_us;

    /* The registry's. */
    TAILQ_ENTRY(job) registry_link;
    bool is_waiting;
    uint64_t waiting_bytes;

    /* In the queue while QUEUED, and in its worker's list while it has one. */
    TAILQ_ENTRY(job) place_link;
    struct worker *worker;
    char worker_id[IDENTIFIER_SIZE]; /* Of the latest lease; it outlasts `worker`. */
    bool worker_is_embedded;

    uint64_t sizes[STREAM_COUNT];
    uint64_t stdin_taken; /* How far the worker has read. */
    bool is_spooled;      /* Else a finished job's output is in `output`. */
    Bytes output[OUTPUT_STREAM_COUNT];
    bool has_lost_output;
    PbResult *result;
    PbResult *imposed_result; /* Why we stopped it, if that was not a plain cancel. */

    struct calls watchers; /* Woken whenever anything above changes. */
    uint32_t tether;       /* An attached job's connection; 0 while it has none. */
    struct event *tether_timer;
    struct event *phase_timer; /* The upload's deadline, or the pause before another write. */
    uint64_t *signal_keys;
    unsigned signal_key_count;
};

/* With one reference. Copies the ticket. */
struct job *job_new(struct broker *broker, const char *id, const PbTicket *ticket);

/* NULL if the row is damaged. An unfinished job is left in PHASE_ADMITTING. */
struct job *job_from_row(struct broker *broker, const struct job_row *row);

struct job *job_retain(struct job *job);

/* Accepts NULL. */
void job_release(struct job *job);
DEFINE_RELEASE(struct job *, job_release)

/* The name that a principal's jobs, keys and share of the queue go by. */
const char *owner_of(const PbPrincipal *principal, struct arena *arena);

/* What callers are told: "queued", "running" or "finished". */
char *job_state(const struct job *job);

/* The attempt that its present output belongs to. */
uint32_t job_output_attempt(const struct job *job);

/* The row for its present state. Nothing in it points into what the loop may change. */
struct job_row job_to_row(const struct job *job, struct arena *arena);

PbJobStatus *job_to_status(const struct job *job, struct arena *arena);

int job_stream_read(const struct job *job, enum stream stream, uint64_t offset, size_t size_max,
                    struct arena *arena, Bytes *ret_data);

/* Adds to a stream's spool file. Bytes that it already has are skipped; -ESPIPE after a gap. */
int job_stream_append(struct job *job, enum stream stream, uint64_t offset, Bytes data);

void job_wake(struct job *job);
