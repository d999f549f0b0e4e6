/* jobs.h: Reads and writes the table of jobs, and removes expired jobs and output. Calls block, as
 * database.h describes. */
#pragma once
#include "base/memory.h"
#include "broker/store/sql/engine.h"
#include "proto/message.h"
#include "proto/model/stream.h"

/* Output or a command smaller than this does not count against the output budget. It is kept as
 * long as its result. */
#define COUNTED_BYTES_MIN (4 * KIB)

/* The row of one job. Each function says which members it uses. */
struct job_row {
    const char *id;
    const char *owner;
    const char *key; /* NULL if it has none. */
    const char *digest;
    const char *state;
    const char *worker_id; /* NULL unless it is running. */
    bool worker_is_embedded;
    uint32_t attempt;
    const char *sandbox_id;   /* NULL unless it is in a held sandbox. */
    const char *owner_broker; /* See cluster/cluster.h. */
    uint32_t term;
    int64_t revision; /* Rises with each write. */
    int64_t created_ms;
    Bytes metadata;
    Bytes payload;
    Bytes command; /* The part of the payload that outlasts the job. */
    Bytes result;
    const char *verdict;
    bool is_spooled; /* Its output is in files, not in `output`. */
    Bytes output[OUTPUT_STREAM_COUNT];
    Bytes output_order;    /* A packed OutputOrder. */
    uint64_t output_bytes; /* The size of its output, whether that is in the row or in files. */
    bool has_expired;      /* Its output has been removed. */
};

/* Inserts a job, without a result or output. If the owner has already used the idempotency key,
 * this inserts nothing, returns -EEXIST, and gives the id and the digest of the earlier job. */
int database_job_insert(struct database *database, const struct job_row *row, struct arena *arena,
                        struct job_row *ret_earlier);

/* Finds the job with the row's owner and idempotency key, and gives its id and digest. */
int database_job_find_key(struct database *database, const struct job_row *row, struct arena *arena,
                          struct job_row *ret_earlier);

/* Writes the state, worker, attempt and metadata. This function and the next two return -ESTALE if
 * the job's term has changed. */
int database_job_update(struct database *database, const struct job_row *row);

/* Writes the same, and reads the payload into the row. */
int database_job_lease(struct database *database, struct job_row *row, struct arena *arena);

/* Writes the attempt, result and output, and drops the payload. */
int database_job_finish(struct database *database, const struct job_row *row, int64_t now_ms);

int database_job_payload(struct database *database, const char *id, struct arena *arena,
                         Bytes *ret_payload);
int database_job_command(struct database *database, const char *id, struct arena *arena,
                         Bytes *ret_command);

/* Reads a job's row, except for its key, digest, payload, command and verdict. */
int database_job_load(struct database *database, const char *id, struct arena *arena,
                      struct job_row *ret_row);

/* The row is valid until the visitor returns. A visitor stops the walk by returning false. */
typedef bool job_row_visitor(void *context, const struct job_row *row);

/* Visits the unfinished jobs, oldest first. */
int database_jobs_walk_unfinished(struct database *database, job_row_visitor *visit, void *context);

/* Visits the jobs that await approval, oldest first, starting after that id. */
int database_jobs_walk_awaiting(struct database *database, const char *after_id, size_t count_max,
                                job_row_visitor *visit, void *context);

/* Visits the finished jobs that have counted output, and the row's owner and sandbox_id. */
int database_jobs_walk_output(struct database *database, const struct job_row *row,
                              job_row_visitor *visit, void *context);

/* Removes a finished job's output, except from the spool, and its command if that is counted. */
int database_output_remove(struct database *database, const char *id, bool frees_key);

/* Removes output until no more than `bytes_max` is kept, for at most `count_max` jobs. Each time,
 * it takes the oldest job of the owner who has the most. The visitor gets each job's id and
 * is_spooled. */
int database_output_expire(struct database *database, uint64_t bytes_max, size_t count_max,
                           job_row_visitor *visit, void *context);

/* Removes up to `count_max` jobs that finished before that time. The visitor gets each job's id and
 * is_spooled. */
int database_jobs_expire(struct database *database, int64_t before_ms, size_t count_max,
                         job_row_visitor *visit, void *context);
