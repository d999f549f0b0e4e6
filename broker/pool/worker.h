/* worker.h: Defines a worker as the broker knows it, with the orders that wait to be sent to it. */
#pragma once
#include "broker/job/job.h"
#include "broker/pool/worker_images.h"

#define WORKER_READY "ready"
/* A need that starts with this is for an image. Any other need is for a language. */
#define NEED_IMAGE "image:"
/* This may come before either kind, or stand alone. The worker must then have gVisor too. */
#define NEED_GVISOR "gvisor:"

struct pending_order;

struct worker {
    TAILQ_ENTRY(worker) link;
    TAILQ_ENTRY(worker) free_link;
    bool is_listed_free;
    struct pool *pool;
    char id[IDENTIFIER_SIZE];

    char token_id[IDENTIFIER_SIZE];
    struct worker_group *group; /* NULL until it has registered with this broker. */
    char name[NAME_SIZE];
    char version[16];
    bool is_embedded;
    bool has_gvisor;
    uint64_t connection; /* 0 while it has none. */
    struct event *expiry;

    uint32_t slots;
    bool is_told_to_drain;
    uint32_t job_count;    /* Its jobs outside held sandboxes. */
    uint32_t yielded_jobs; /* How many of those have yielded their slots. */
    uint32_t owner_share;  /* How many of one owner's jobs this worker may have. */
    struct jobs jobs;

    /* The languages that it lacks, and the images that it has. See matching.h. */
    struct string_list lacks;
    struct arena *lacks_arena;
    int64_t lacks_until_ms;
    struct worker_images images;
    struct string_list warnings;
    struct arena *warnings_arena;

    char sandbox_store_id[IDENTIFIER_SIZE];   /* Empty if it holds no sandboxes. */
    struct string_list vacant_sandbox_stores; /* See held/takeover.h. */
    struct arena *vacant_arena;
    uint32_t sandboxes_max;
    uint32_t memory_max_mib;
    uint32_t running_sandboxes;
    uint64_t running_memory_mib;

    int64_t registered_ms;
    uint32_t epoch;
    uint32_t sequence;
    TAILQ_HEAD(, pending_order) outbox;
    size_t outbox_count;
    struct wait_queue pollers; /* Holds its Lease call while that waits for orders. */
    /* While this is not 0, new orders wait to go with the answer to a Finish call. */
    unsigned finishes_unanswered;
};

struct worker *worker_new(struct pool *pool, const char *id);
void worker_free(struct worker *worker);

/* Whether it is connected and not draining. */
bool worker_is_ready(const struct worker *worker);

/* Whether it has fewer jobs than slots, so that one more job would never be paused. */
bool worker_has_idle_slot(const struct worker *worker);

uint32_t worker_busy_slots(const struct worker *worker);

/* Returns false for a NULL need. */
bool worker_lacks(const struct worker *worker, const char *need);
bool worker_status_lacks(const PbWorkerStatus *status, const char *need);

/* Remembers for five minutes that the worker lacks a language. */
void worker_add_lack(struct worker *worker, const char *need);
void worker_expire_lacks(struct worker *worker);

/* Copies the strings. */
void worker_set_warnings(struct worker *worker, const struct string_list *warnings);

PbWorkerStatus *worker_describe(const struct worker *worker, struct arena *arena);

bool worker_has_sandbox_store(const struct worker *worker, const PbSandboxRecord *sandbox);

/* Whether the worker can run one more held sandbox of that size. */
bool worker_has_room(const struct worker *worker, uint32_t memory_mib);

/* Queues the order, and takes ownership of the arena that holds it. */
void worker_post(struct worker *worker, PbOrder *order, struct arena *arena);

/* Moves as many orders as fit one message out of the outbox. */
PbOrders *worker_collect(struct worker *worker, struct arena *arena);

void worker_clear_outbox(struct worker *worker);
