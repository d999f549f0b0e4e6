#include "broker/store/tables/jobs.h"

#include <sys/param.h>

#include "base/text.h"
#include "broker/store/sql/engine.h"
#include "broker/store/tables/rows.h"

#define PROGRESS_UPDATE                                                                          \
    "UPDATE jobs SET state = ?, worker_id = ?, worker_is_embedded = ?, attempt = ?, ticket = ?," \
    " revision = revision + 1 WHERE id = ? AND term = ? AND state <> 'finished'"

struct job_row job_row_read(struct query *query)
{
    struct job_row row = {0};

    row.id = query_text(query);
    row.owner = query_text(query);
    row.state = query_text(query);
    row.worker_id = query_text(query);
    row.worker_is_embedded = query_integer(query) != 0;
    row.attempt = (uint32_t)query_integer(query);
    row.owner_broker = query_text(query);
    row.term = (uint32_t)query_integer(query);
    row.revision = query_integer(query);
    row.created_ms = query_integer(query);
    row.metadata = query_bytes(query);
    row.result = query_bytes(query);
    row.is_spooled = query_integer(query) != 0;
    row.has_expired = query_integer(query) != 0;
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        row.output[stream] = query_bytes(query);
    row.output_order = query_bytes(query);
    if (text_is_empty(row.worker_id))
        row.worker_id = NULL;
    return row;
}

struct job_row job_row_copy(struct job_row row, struct arena *arena)
{
    row.id = arena_string(arena, row.id);
    row.owner = arena_string(arena, row.owner);
    row.state = arena_string(arena, row.state);
    row.worker_id = row.worker_id != NULL ? arena_string(arena, row.worker_id) : NULL;
    row.owner_broker = arena_string(arena, row.owner_broker);
    row.metadata = bytes_copy(arena, row.metadata);
    row.result = bytes_copy(arena, row.result);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        row.output[stream] = bytes_copy(arena, row.output[stream]);
    row.output_order = bytes_copy(arena, row.output_order);
    return row;
}

int job_rows_walk(struct query *query, job_row_visitor *visit, void *context)
{
    int rows;

    while ((rows = query_step(query)) > 0) {
        struct job_row row = job_row_read(query);
        if (!visit(context, &row))
            return 0;
    }
    return rows;
}

/* Binds the five values that both an insert and an update write, in this order. */
static void progress_bind(struct query *query, const struct job_row *row)
{
    query_bind_text(query, row->state);
    query_bind_text(query, row->worker_id);
    query_bind_integer(query, row->worker_is_embedded);
    query_bind_integer(query, row->attempt);
    query_bind_bytes(query, row->metadata);
}

int database_job_find_key(struct database *database, const struct job_row *row, struct arena *arena,
                          struct job_row *ret_earlier)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT id, digest FROM jobs WHERE owner = ? AND key = ?");

    query_bind_text(&query, row->owner);
    query_bind_text(&query, row->key);
    int status = query_fetch(&query);
    if (status < 0)
        return status;
    ret_earlier->id = arena_string(arena, query_text(&query));
    ret_earlier->digest = arena_string(arena, query_text(&query));
    return 0;
}

int database_job_insert(struct database *database, const struct job_row *row, struct arena *arena,
                        struct job_row *ret_earlier)
{
    AUTO_QUERY struct query query = query_start(
        database, "INSERT INTO jobs (state, worker_id, worker_is_embedded, attempt, ticket,"
                  " id, owner, key, digest, created_ms, payload, keeper, sandbox_id, command)"
                  " VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)"
                  " ON CONFLICT (owner, key) WHERE key IS NOT NULL DO NOTHING");

    progress_bind(&query, row);
    query_bind_text(&query, row->id);
    query_bind_text(&query, row->owner);
    query_bind_text(&query, row->key);
    query_bind_text(&query, row->digest);
    query_bind_integer(&query, row->created_ms);
    query_bind_bytes(&query, row->payload);
    query_bind_text(&query, row->owner_broker);
    query_bind_text(&query, row->sandbox_id);
    query_bind_bytes(&query, row->command);

    int status = query_change(&query);
    if (status != -ESTALE)
        return status;
    status = database_job_find_key(database, row, arena, ret_earlier);
    return status == 0 ? -EEXIST : status;
}

static void identity_bind(struct query *query, const struct job_row *row)
{
    query_bind_text(query, row->id);
    query_bind_integer(query, row->term);
}

int database_job_update(struct database *database, const struct job_row *row)
{
    AUTO_QUERY struct query query = query_start(database, PROGRESS_UPDATE);

    progress_bind(&query, row);
    identity_bind(&query, row);
    return query_change(&query);
}

int database_job_lease(struct database *database, struct job_row *row, struct arena *arena)
{
    AUTO_QUERY struct query query = query_start(database, PROGRESS_UPDATE " RETURNING payload");

    progress_bind(&query, row);
    identity_bind(&query, row);

    int status = query_fetch(&query);
    if (status == 0)
        row->payload = bytes_copy(arena, query_bytes(&query));
    return status == -ENOENT ? -ESTALE : status;
}

/* This is safe to repeat, for when it is not known whether the first try was committed. */
int database_job_finish(struct database *database, const struct job_row *row, int64_t now_ms)
{
    AUTO_QUERY struct query query = query_start(
        database,
        "UPDATE jobs SET state = 'finished', worker_id = NULL, payload = NULL, is_arriving = 0,"
        " revision = revision + 1, attempt = ?, finished_ms = ?, result = ?, is_spooled = ?,"
        " output_bytes = ?, stdout = ?, stderr = ?, fetched = ?, output_order = ?, verdict = ?"
        " WHERE id = ? AND term = ?");

    query_bind_integer(&query, row->attempt);
    query_bind_integer(&query, now_ms);
    query_bind_bytes(&query, row->result);
    query_bind_integer(&query, row->is_spooled);
    query_bind_integer(&query, row->is_spooled || row->output_bytes >= COUNTED_BYTES_MIN
                                   ? (int64_t)MAX(row->output_bytes, COUNTED_BYTES_MIN)
                                   : 0);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        query_bind_bytes(&query, row->output[stream]);
    query_bind_bytes(&query, row->output_order);
    query_bind_text(&query, row->verdict);
    identity_bind(&query, row);
    return query_change(&query);
}

static int column_read(struct database *database, const char *sql, const char *id,
                       struct arena *arena, Bytes *ret_value)
{
    AUTO_QUERY struct query query = query_start(database, sql);

    query_bind_text(&query, id);
    int status = query_fetch(&query);
    if (status == 0)
        *ret_value = bytes_copy(arena, query_bytes(&query));
    return status;
}

int database_job_payload(struct database *database, const char *id, struct arena *arena,
                         Bytes *ret_payload)
{
    return column_read(database, "SELECT payload FROM jobs WHERE id = ?", id, arena, ret_payload);
}

int database_job_command(struct database *database, const char *id, struct arena *arena,
                         Bytes *ret_command)
{
    return column_read(database, "SELECT command FROM jobs WHERE id = ?", id, arena, ret_command);
}

int database_job_load(struct database *database, const char *id, struct arena *arena,
                      struct job_row *ret_row)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT " JOB_COLUMNS " FROM jobs WHERE id = ?");

    query_bind_text(&query, id);
    int status = query_fetch(&query);
    if (status == 0)
        *ret_row = job_row_copy(job_row_read(&query), arena);
    return status;
}

int database_jobs_walk_unfinished(struct database *database, job_row_visitor *visit, void *context)
{
    AUTO_QUERY struct query query = query_start(
        database, "SELECT " JOB_COLUMNS
                  " FROM jobs WHERE keeper = '' AND finished_ms IS NULL ORDER BY number");

    return job_rows_walk(&query, visit, context);
}

int database_jobs_walk_output(struct database *database, const struct job_row *row,
                              job_row_visitor *visit, void *context)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT " JOB_COLUMNS " FROM jobs"
                              " WHERE owner = ? AND output_bytes > 0 AND sandbox_id = ?");

    query_bind_text(&query, row->owner);
    query_bind_text(&query, row->sandbox_id);
    return job_rows_walk(&query, visit, context);
}

int database_jobs_walk_awaiting(struct database *database, const char *after_id, size_t count_max,
                                job_row_visitor *visit, void *context)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT " JOB_COLUMNS " FROM jobs WHERE state = 'awaiting_approval' "
                              " AND number > coalesce((SELECT number FROM jobs WHERE id = ?), 0) "
                              "ORDER BY number LIMIT ?");

    query_bind_text(&query, after_id);
    query_bind_integer(&query, (int64_t)count_max);
    return job_rows_walk(&query, visit, context);
}
