/* pool.h: Tracks the registered workers, their slots and their leases. */
#pragma once
#include "broker/pool/worker.h"

#define NEED_SIZE (sizeof(NEED_IMAGE) + IMAGE_REFERENCE_SIZE)

/* Waiting jobs with a need that some workers lack, as in matching.h. */
struct capability_queue {
    struct capability_queue *next;
    char need[NEED_SIZE];
    struct queue *queue;
};

/* One environment's workers that have a free slot, and the jobs that wait for one. */
struct worker_group {
    struct worker_group *next;
    char environment[NAME_SIZE];
    struct queue *queue;
    struct capability_queue *capability_queues;
    bool capability_queues_go_next;
    TAILQ_HEAD(, worker) with_free_slots; /* Those with an idle slot come first. */
    struct worker *first_crowded;         /* The first in that list that has none; or NULL. */
};

struct pool *pool_new(struct broker *broker);

/* Accepts NULL. */
void pool_free(struct pool *pool);

/* Made at first use. It lasts as long as the pool. */
struct worker_group *pool_group(struct pool *pool, const char *environment);
struct worker_group *pool_first_group(const struct pool *pool);

/* NULL if there is none. */
struct worker *pool_find(const struct pool *pool, const char *worker_id);

/* They are linked by `link`. One that has only been heard of from the store has no worker group. */
struct worker *pool_first_worker(const struct pool *pool);

/* Adds those that have registered. The descriptions point into them. */
void pool_describe(const struct pool *pool, struct arena *arena, PbWorkerStatus ***statuses,
                   size_t *count);

/* The environment of the worker that is making this call. */
const char *pool_environment_of(const struct call *call);

/* Its sandbox store; NULL if it has none. */
const char *pool_sandbox_store_of(const struct call *call);

/* Makes the worker register again, which settles who holds what. */
void pool_unsettle(struct worker *worker);

/* It gets no more jobs, and is told to stop. */
void pool_drain(struct worker *worker);

/* Adds or updates the worker that is making this Register call. NULL if the pool is full. */
struct worker *pool_register(struct pool *pool, const struct call *call);

/* Starts the worker's lease again. */
void pool_renew(struct worker *worker);

/* A worker's Unix socket closes only when it has died. Over a network, its lease decides. */
void pool_hang_up(struct pool *pool, uint64_t connection, bool is_local);

/* Drops the workers whose tokens are no longer valid. Their jobs are lost. */
void pool_dismiss_unvouched(struct pool *pool);

/* One with an idle slot, or else with a yielded one; NULL if there is none. Workers take turns. */
struct worker *pool_free_worker(const struct pool *pool, const struct worker_group *group);

/* False if the job would need a yielded slot, and its owner has had its share of those. The rest
 * are kept for other owners, so that one caller's hanging jobs cannot fill the workers. */
bool pool_has_room_for_owner(const struct job *job);

/* The worker that has a held sandbox's files, or the one that should get a new sandbox. NULL if
 * there is none that is connected and not draining. */
struct worker *pool_find_sandbox_store(const struct pool *pool, const PbSandboxRecord *held);
/* If no worker has the image, it is any, whose error then says so. `image` may be empty. */
struct worker *pool_choose_sandbox_store(const struct pool *pool, const char *environment,
                                         const char *image, uint32_t memory_mib);

/* Reports no free slot for a while, then dispatches. */
void pool_pause(struct pool *pool, int64_t pause_ms);

/* Gives the job to the worker. */
void pool_reserve(struct worker *worker, struct job *job);

/* Gives the job back to the worker that it names, which has yet to come back itself. */
void pool_adopt(struct pool *pool, struct job *job);

/* Frees the job's slot, and leaves the job with its worker. It may be repeated. */
void pool_yield(struct job *job);

/* Frees the job's slot, if it has one. */
void pool_release(struct job *job);

/* Orders for the worker that has the job. A signal can fail with -ENOBUFS. */
void pool_order_start(struct job *job, Bytes payload);
void pool_order_cancel(struct job *job);
int pool_order_signal(struct job *job, uint32_t signal);
int pool_order_resize(struct job *job, const PbTerminal *size);

/* Whether a worker of that environment that takes orders has it. */
bool pool_has_image(const struct pool *pool, const char *environment, const char *image);
