/* shared.h: Reads and writes the tables that only a store with several brokers has, with blocking
 * calls like those of database.h. `own_id` is the calling broker's. Whatever is read lives in the
 * arena. */
#pragma once
#include "base/string_list.h"
#include "broker/store/files/spool.h"
#include "broker/store/sql/database.h"
#include "broker/store/tables/jobs.h"
#include "broker/store/tables/sandboxes.h"

/* brokers.c */

struct peer_status_row {
    const char *id;
    Bytes peer_status;
};

/* Makes the broker's lease end that long from now. Says whether it had already run out. */
int database_broker_renew(struct database *database, const char *own_id, int64_t lease_ms,
                          Bytes peer_status, bool *ret_had_lapsed);

/* The others whose leases hold. */
int database_brokers_list(struct database *database, const char *own_id, struct arena *arena,
                          struct peer_status_row **ret_rows, size_t *ret_count);

int database_forwarded_call_send(struct database *database, const char *recipient, Bytes forwarded);

/* Removes and gives the oldest few that were sent to the broker. */
#define FORWARDED_CALLS_AT_ONCE 32
int database_forwarded_calls_take(struct database *database, const char *own_id,
                                  struct arena *arena, Bytes **ret_calls, size_t *ret_count);

/* Removes the forwarded calls, claims, workers and brokers that are too old to matter. */
int database_shared_expire(struct database *database);

/* owner_brokers.c. What changes its owner broker is marked as arriving, until the new one has
 * received it. */

/* Gives the job away, if it is still at that term. */
int database_job_hand_over(struct database *database, const struct job_row *row,
                           const char *owner_broker);

/* Takes some of what brokers with no lease have left. */
int database_orphans_take(struct database *database, const char *own_id);

struct worker_registration {
    const char *worker_id;
    const char *token_id;
    uint32_t epoch;
    struct string_list
        sandbox_stores; /* Its own and the vacant ones beside it, each as in sandbox_row. */
};

/* Takes a worker's jobs and sandboxes, and makes each of its jobs an arrival. -ESTALE if it has
 * registered anywhere since. */
int database_worker_take(struct database *database, const char *own_id,
                         const struct worker_registration *claim);

struct arrivals {
    struct sandbox_row *sandboxes;
    size_t sandbox_count;
    struct job_row *jobs;
    size_t job_count;
    bool has_more;
};

/* All that workers have, and some of the jobs that wait. */
int database_arrivals_take(struct database *database, const char *own_id, struct arena *arena,
                           struct arrivals *ret_arrivals);

/* Marks the broker's own jobs and sandboxes of those ids as arriving again. */
int database_arrivals_repeat(struct database *database, const char *own_id,
                             const struct string_list *ids);

/* The ids of the sandboxes and unfinished jobs that a broker keeps. */
struct owned_rows {
    struct string_list sandbox_ids;
    struct string_list job_ids;
};

int database_owned_list(struct database *database, const char *own_id, struct arena *arena,
                        struct owned_rows *ret_owned);

struct watch_list {
    struct string_list ids;
    struct string_list revisions;
};

/* The jobs whose revisions are no longer those. */
int database_jobs_changed(struct database *database, const struct watch_list *list,
                          struct arena *arena, struct job_row **ret_rows, size_t *ret_count);

/* The record of the sandbox of that name; -ENOENT if there is none. It writes nothing. */
int database_sandbox_read(struct database *database, const char *name, struct arena *arena,
                          Bytes *ret_record);

/* The owner broker of the sandbox of that name. If there is no such sandbox, the broker that may
 * make it, which for the next few seconds is the first `candidate` that anyone has offered. */
int database_sandbox_locate(struct database *database, const char *name, const char *candidate,
                            struct arena *arena, const char **ret_owner_broker, bool *ret_exists);

/* chunks.c. A job's spooled streams are rows here, and a broker's spool is only its copy of
 * them. */

/* Copies from the spool whatever the store lacks of those sizes, and drops the chunks that end by
 * `starts`. -ESTALE past the row's term. */
int database_chunks_save(struct database *database, const struct job_row *row,
                         const struct spool *spool, const uint64_t starts[STREAM_COUNT],
                         const uint64_t sizes[STREAM_COUNT]);

/* Removes all but the output of the row's attempt. */
int database_chunks_trim(struct database *database, const struct job_row *row);

struct chunk_row {
    enum stream stream;
    uint64_t offset;
    Bytes data;
};

/* What follows those sizes, in the streams before `end`: one row for each that has more. A stream
 * may have more still only if its row comes within CHUNK_BYTES_MAX of this. */
#define LOADED_BYTES_MAX (4 * MIB)
int database_chunks_load(struct database *database, const struct job_row *row,
                         const uint64_t sizes[STREAM_COUNT], enum stream end, struct arena *arena,
                         struct chunk_row **ret_rows, size_t *ret_count);
