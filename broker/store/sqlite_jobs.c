#include "base/text.h"
#include "broker/store/sqlite.h"

#define JOB_COLUMNS                                                                         \
    "id, owner, state, worker_id, worker_is_embedded, attempt, created_ms, ticket, result," \
    " is_spooled, stdout, stderr, fetched"

#define PAGE_CONDITION                                                                       \
    " (?2 IS NULL OR state = ?2) AND number < CASE WHEN ?3 IS NULL THEN 9223372036854775807" \
    " ELSE (SELECT number FROM jobs WHERE id = ?3) END ORDER BY number DESC"

static struct job_row row_read(struct query *query)
{
    struct job_row row = {0};

    row.id = query_text(query);
    row.owner = query_text(query);
    row.state = query_text(query);
    row.worker_id = query_text(query);
    row.worker_is_embedded = query_integer(query) != 0;
    row.attempt = (uint32_t)query_integer(query);
    row.created_ms = query_integer(query);
    row.ticket = query_bytes(query);
    row.result = query_bytes(query);
    row.is_spooled = query_integer(query) != 0;
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        row.output[stream] = query_bytes(query);
    if (text_is_empty(row.worker_id))
        row.worker_id = NULL;
    return row;
}

static int rows_walk(struct query *query, job_row_visitor *visit, void *context)
{
    int rows;

    while ((rows = query_step(query)) > 0) {
        struct job_row row = row_read(query);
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
    query_bind_bytes(query, row->ticket);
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
                  " id, owner, key, digest, created_ms, payload) VALUES (?,?,?,?,?,?,?,?,?,?,?)"
                  " ON CONFLICT (owner, key) WHERE key IS NOT NULL DO NOTHING");

    progress_bind(&query, row);
    query_bind_text(&query, row->id);
    query_bind_text(&query, row->owner);
    query_bind_text(&query, row->key);
    query_bind_text(&query, row->digest);
    query_bind_integer(&query, row->created_ms);
    query_bind_bytes(&query, row->payload);
    if (query_step(&query) < 0)
        return -EIO;
    if (query_changes(&query) > 0)
        return 0;
    return database_job_find_key(database, row, arena, ret_earlier) == 0 ? -EEXIST : -EIO;
}

int database_job_update(struct database *database, const struct job_row *row)
{
    AUTO_QUERY struct query query = query_start(
        database, "UPDATE jobs SET state = ?, worker_id = ?, worker_is_embedded = ?, attempt = ?,"
                  " ticket = ? WHERE id = ? AND finished_ms IS NULL");

    progress_bind(&query, row);
    query_bind_text(&query, row->id);
    return query_step(&query);
}

int database_job_finish(struct database *database, const struct job_row *row, int64_t now_ms)
{
    AUTO_QUERY struct query query = query_start(
        database, "UPDATE jobs SET state = 'finished', worker_id = NULL, payload = NULL,"
                  " attempt = ?, finished_ms = ?, result = ?, is_spooled = ?,"
                  " stdout = ?, stderr = ?, fetched = ? WHERE id = ? AND finished_ms IS NULL");

    query_bind_integer(&query, row->attempt);
    query_bind_integer(&query, now_ms);
    query_bind_bytes(&query, row->result);
    query_bind_integer(&query, row->is_spooled);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        query_bind_bytes(&query, row->output[stream]);
    query_bind_text(&query, row->id);
    return query_step(&query);
}

int database_job_payload(struct database *database, const char *id, struct arena *arena,
                         Bytes *ret_payload)
{
    AUTO_QUERY struct query query = query_start(database, "SELECT payload FROM jobs WHERE id = ?");

    query_bind_text(&query, id);
    int status = query_fetch(&query);
    if (status == 0)
        *ret_payload = bytes_copy(arena, query_bytes(&query));
    return status;
}

int database_job_load(struct database *database, const char *id, struct arena *arena,
                      struct job_row *ret_row)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT " JOB_COLUMNS " FROM jobs WHERE id = ?");

    query_bind_text(&query, id);
    int status = query_fetch(&query);
    if (status < 0)
        return status;

    struct job_row row = row_read(&query);
    row.id = arena_string(arena, row.id);
    row.owner = arena_string(arena, row.owner);
    row.state = arena_string(arena, row.state);
    row.worker_id = row.worker_id != NULL ? arena_string(arena, row.worker_id) : NULL;
    row.ticket = bytes_copy(arena, row.ticket);
    row.result = bytes_copy(arena, row.result);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        row.output[stream] = bytes_copy(arena, row.output[stream]);
    *ret_row = row;
    return 0;
}

int database_jobs_walk(struct database *database, const struct job_filter *filter,
                       job_row_visitor *visit, void *context)
{
    static const char own[] = "SELECT " JOB_COLUMNS " FROM jobs INDEXED BY jobs_by_owner"
                              " WHERE owner = ?1 AND" PAGE_CONDITION;
    static const char everyones[] = "SELECT " JOB_COLUMNS " FROM jobs WHERE" PAGE_CONDITION;
    AUTO_QUERY struct query query = query_start(database, filter->owner != NULL ? own : everyones);

    query_bind_text(&query, filter->owner);
    query_bind_text(&query, filter->state);
    query_bind_text(&query, filter->before_id);
    return rows_walk(&query, visit, context);
}

int database_jobs_walk_unfinished(struct database *database, job_row_visitor *visit, void *context)
{
    AUTO_QUERY struct query query = query_start(
        database, "SELECT " JOB_COLUMNS " FROM jobs WHERE finished_ms IS NULL ORDER BY number");

    return rows_walk(&query, visit, context);
}

int database_jobs_expire(struct database *database, int64_t before_ms, size_t count_max,
                         job_row_visitor *visit, void *context)
{
    AUTO_QUERY struct query query = query_start(
        database,
        "DELETE FROM jobs WHERE number IN"
        " (SELECT number FROM jobs WHERE finished_ms < ? LIMIT ?) RETURNING id, is_spooled");
    int rows;

    query_bind_integer(&query, before_ms);
    query_bind_integer(&query, (int64_t)count_max);
    while ((rows = query_step(&query)) > 0) {
        struct job_row row = {.id = query_text(&query)};
        row.is_spooled = query_integer(&query) != 0;
        visit(context, &row);
    }
    return rows;
}
