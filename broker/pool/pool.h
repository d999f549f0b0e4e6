/* pool.h: The pool tracks the registered workers, which of them have free slots, and which job is
 * on which worker. The scheduler decides when those things change. */
#pragma once
#include "broker/pool/peers.h"
#include "broker/pool/worker.h"

#define NEED_SIZE (sizeof(NEED_GVISOR NEED_IMAGE) + IMAGE_REFERENCE_SIZE)

/* Says which workers suit a job's images. Either member may be NULL. */
struct image_need {
    const char *host_image; /* The worker's host must have this NAME@DIGEST. */
    const char *cache_key;  /* A worker that has cached this image need not fetch it. */
    bool needs_gvisor;
};

/* Holds the waiting jobs that need an image or a language which the free workers lack. */
struct capability_queue {
    struct capability_queue *next;
    char need[NEED_SIZE];
    struct queue *queue;
};

/* Holds one environment's workers that have a free slot, and the jobs that wait for one. */
struct worker_group {
    struct worker_group *next;
    struct pool *pool;
    char environment[NAME_SIZE];
    struct queue *queue;
    struct capability_queue *capability_queues;
    bool capability_queues_go_next;
    /* Workers with an idle slot come first, and then those whose only free slots were yielded. */
    TAILQ_HEAD(, worker) with_free_slots;
    struct worker *first_without_idle_slot; /* The first worker of the second kind, or NULL. */
};

struct pool {
    struct core *core;
    struct index by_id;
    TAILQ_HEAD(, worker) workers;
    struct worker_group *groups;
    struct peers peers;
    struct wait_queue registrations; /* Woken when a worker has registered or gone. */
    uint64_t owner_jobs_max;         /* The sum of the workers' `owner_share`. */
    bool is_paused;                  /* While this is set, no slot counts as free. */
};

/* What the broker has established about a registering worker, as opposed to what it claims. */
struct worker_identity {
    const char *environment;
    const char *token_id;
    uint64_t connection;
    bool is_embedded;
    const char *sandbox_store_id;             /* NULL if it holds no sandboxes. */
    struct string_list vacant_sandbox_stores; /* See held/takeover.h. */
};

void pool_init(struct pool *pool, struct core *core);
void pool_done(struct pool *pool);

/* Creates the group if there is none. A group lasts as long as the pool. */
struct worker_group *pool_group(struct pool *pool, const char *environment);

/* Returns NULL if there is no such worker. */
struct worker *pool_find(const struct pool *pool, const char *worker_id);

/* Adds or updates a worker. Returns NULL if the pool is full. */
struct worker *pool_register(struct pool *pool, const PbRegisterRequest *request,
                             const struct worker_identity *identity);

/* Takes the worker out of the pool. The caller deals with its jobs, and then frees it. */
void pool_remove(struct worker *worker);

/* Forgets the worker's connection, so that it has to register again and say which jobs it has. */
void pool_disconnect(struct worker *worker);

/* Gives the worker no more jobs, and tells it to stop. */
void pool_drain(struct worker *worker);

/* Appends a description of each registered worker. The descriptions point into the workers. */
void pool_describe(const struct pool *pool, struct arena *arena, PbWorkerStatus ***statuses,
                   size_t *count);

/* Returns a worker with an idle slot, or else with a yielded one, or NULL. Workers take turns. */
struct worker *pool_free_worker(const struct worker_group *group);

/* Whether a worker of that environment takes jobs and has the image. */
bool pool_has_image(const struct pool *pool, const char *environment, const char *image);

/* Whether the environment has workers that hold sandboxes, and none of them has gVisor. */
bool pool_lacks_gvisor(const struct pool *pool, const char *environment);

/* Returns the worker that has a held sandbox's files, or NULL if it is away or draining. */
struct worker *pool_find_sandbox_store(const struct pool *pool, const PbSandboxRecord *sandbox);

/* Chooses the worker for a new sandbox, or returns NULL if none has room. If no worker has the host
 * image that it needs, any is chosen, and its error tells the caller so. */
struct worker *pool_choose_sandbox_store(const struct pool *pool, const char *environment,
                                         struct image_need need, uint32_t memory_mib);

/* Gives the job to the worker. */
void pool_reserve(struct worker *worker, struct job *job);

/* Gives a recovered job to the worker that its row names, which has not registered here yet. */
void pool_adopt(struct pool *pool, struct job *job);

/* Frees the job's slot, but leaves the job on its worker. It is safe to repeat. */
void pool_yield(struct job *job);

/* Takes the job off its worker, if it has one. */
void pool_release(struct job *job);
