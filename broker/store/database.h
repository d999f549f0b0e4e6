/* database.h: Reads and writes everything that the broker stores, with blocking calls on one
 * connection.
 *
 * Only one thread uses a database at a time: the main one during start-up, then the store's.
 * Functions return 0, -ENOENT for a missing row, or -EIO; database_problem then says why.
 * PostgreSQL gives -ENOTCONN for a failure that may pass. After that, a commit's outcome is
 * unknown. */
#pragma once
#include "authz/keyring.h"
#include "proto/error.h"
#include "proto/stream.h"

struct database;

/* Creates the store, or brings an older one up to date. `place` is SQLite's path or PostgreSQL's
 * URL. A `disposable` one is never flushed. */
int database_open(const char *place, bool disposable, struct database **ret_database,
                  struct error *error);

/* Accepts NULL. */
void database_close(struct database *database);

/* Whether other brokers may be using it too. */
bool database_is_shared(const struct database *database);

const char *database_problem(const struct database *database);

/* The commit of a `durable` transaction waits until it would survive a power loss. */
int database_begin(struct database *database, bool durable);
int database_commit(struct database *database);
void database_rollback(struct database *database);

/* Less output than this counts as part of its result, and not against the budget for output. */
#define COUNTED_BYTES_MIN (4 * KIB)

/* One job. Each function says which members it uses. */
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
    const char *owner_broker; /* As in cluster.h. */
    uint32_t term;
    int64_t revision; /* Rises with each write. */
    int64_t created_ms;
    Bytes metadata;
    Bytes payload;
    Bytes result;
    bool is_spooled; /* Its output is in files, not in `output`. */
    Bytes output[OUTPUT_STREAM_COUNT];
    uint64_t output_bytes; /* Wherever it is. */
    bool has_expired;      /* Its output has been removed. */
};

/* Uses all but the result and the output. If the owner has used the key, it adds nothing, returns
 * -EEXIST, and gives the id and the digest of that earlier job. */
int database_job_insert(struct database *database, const struct job_row *row, struct arena *arena,
                        struct job_row *ret_earlier);

/* Uses the owner and the key, and gives the id and the digest of the job that has them. */
int database_job_find_key(struct database *database, const struct job_row *row, struct arena *arena,
                          struct job_row *ret_earlier);

/* Writes the state, worker, attempt and metadata. This and the next two give -ESTALE past its
 * term. */
int database_job_update(struct database *database, const struct job_row *row);

/* The same, and reads the payload into the row. */
int database_job_lease(struct database *database, struct job_row *row, struct arena *arena);

/* Writes the attempt, result and output, and drops the payload. */
int database_job_finish(struct database *database, const struct job_row *row, int64_t now_ms);

int database_job_payload(struct database *database, const char *id, struct arena *arena,
                         Bytes *ret_payload);

/* Rows that are read have all but the key, digest and payload. */
int database_job_load(struct database *database, const char *id, struct arena *arena,
                      struct job_row *ret_row);

/* The row lasts until the visitor returns. It stops the walk by returning false. */
typedef bool job_row_visitor(void *context, const struct job_row *row);

struct job_filter {
    const char *owner;     /* NULL for everyone's. */
    const char *state;     /* NULL for any. */
    const char *before_id; /* NULL to start at the newest. */
    size_t count_max;
};

/* Newest first. */
int database_jobs_walk(struct database *database, const struct job_filter *filter,
                       job_row_visitor *visit, void *context);

/* Oldest first. */
int database_jobs_walk_unfinished(struct database *database, job_row_visitor *visit, void *context);

/* Those that await approval, oldest first from after that id. */
int database_jobs_walk_awaiting(struct database *database, const char *after_id, size_t count_max,
                                job_row_visitor *visit, void *context);

/* The finished jobs with counted output that have the row's owner and sandbox_id. */
int database_jobs_walk_output(struct database *database, const struct job_row *row,
                              job_row_visitor *visit, void *context);

/* Removes a finished job's output, except from the spool. */
int database_output_remove(struct database *database, const char *id, bool frees_key);

/* While more than `bytes_max` of output is kept, removes the oldest of the owner who has the most,
 * up to `count_max` jobs' worth, and visits each job with its id and is_spooled. */
int database_output_expire(struct database *database, uint64_t bytes_max, size_t count_max,
                           job_row_visitor *visit, void *context);

/* Removes up to `count_max` jobs that finished before then, and visits each with its id and
 * is_spooled. */
int database_jobs_expire(struct database *database, int64_t before_ms, size_t count_max,
                         job_row_visitor *visit, void *context);

/* Adds the token, or replaces the one of that id. */
int database_token_save(struct database *database, const struct token *token,
                        int64_t *ret_revision);

/* Those that have changed since `*revision`, which starts at 0 and is moved on. */
int database_tokens_load(struct database *database, struct keyring *keyring, int64_t *revision);

/* The record's `at` is not used. */
int database_audit_append(struct database *database, int64_t at_ms, const PbAuditRecord *record);
struct audit_filter {
    /* NULL for any. */
    const char *principal;
    const char *outcome;
    const char *job_id;
    int64_t since_ms;
    int64_t until_ms;
    size_t count_max;
};

/* Adds the matching records from before `*position` to the page, newest first, and moves the
 * position back. It starts at INT64_MAX and ends at 0. One call looks at a bounded number. */
int database_audit_list(struct database *database, const struct audit_filter *filter,
                        int64_t *position, struct arena *arena, PbListAuditResponse *page);
/* Removes the oldest, if they are from before then. */
int database_audit_expire(struct database *database, int64_t before_ms, size_t count_max,
                          size_t *ret_count);

/* Whose a record is, and about how much of the store it takes. */
struct audit_size {
    int64_t number;
    const char *principal;
    const char *user;
    uint64_t bytes;
};

/* The records that are numbered below `end`, newest first. */
int database_audit_list_sizes(struct database *database, int64_t end, size_t count_max,
                              struct arena *arena, struct audit_size **ret_rows, size_t *ret_count);
int database_audit_remove(struct database *database, int64_t number);

struct sandbox_row {
    const char *id;
    Bytes record; /* A packed SandboxRecord. Rows that are read have only these two. */
    const char *owner;
    const char *name; /* Among all owners'; NULL once it has been released. */
    const char *sandbox_store;
    const char *owner_broker;
};

/* An empty record removes the row. Does nothing if the sandbox has another owner broker. */
int database_sandbox_save(struct database *database, const struct sandbox_row *row);

/* An owner's that have not been released, or with NULL everyone's, oldest first from after that
 * id. */
int database_sandboxes_list(struct database *database, const char *owner, const char *after_id,
                            size_t count_max, struct arena *arena, struct sandbox_row **ret_rows,
                            size_t *ret_count);

/* Oldest first. -EIO if the visitor returns false. */
int database_sandboxes_walk(struct database *database,
                            bool (*visit)(void *context, const char *id, Bytes record),
                            void *context);

struct upload_row {
    const char *owner;
    const char *key;
    const char *path;
    Bytes content;
    int64_t at_ms;
    uint64_t owner_bytes_max;
};

/* -EDQUOT if the owner's uploads would then take more than the row allows. */
int database_upload_save(struct database *database, const struct upload_row *row);

/* Fills the content. */
int database_upload_load(struct database *database, struct upload_row *row, struct arena *arena);

/* All with the row's owner and key. SQLite then also empties its write-ahead log. */
int database_uploads_remove(struct database *database, const struct upload_row *row);
int database_uploads_expire(struct database *database, int64_t before_ms, size_t count_max);
