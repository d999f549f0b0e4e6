#include <sys/param.h>

#include "broker/store/sql/engine.h"
#include "broker/store/sql/query.h"
#include "broker/store/tables/shared.h"

/* Output is stored under its attempt's number. Input is shared by all attempts. */
static uint32_t attempt_of(const struct job_row *row, enum stream stream)
{
    return stream < OUTPUT_STREAM_COUNT ? row->attempt : 0;
}

static void stream_bind(struct query *query, const struct job_row *row, enum stream stream)
{
    query_bind_text(query, row->id);
    query_bind_integer(query, attempt_of(row, stream));
    query_bind_integer(query, stream);
}

/* This also locks the job's row, so that no other broker takes the job until its chunks are
 * stored. */
static int job_mark(struct database *database, const struct job_row *row)
{
    AUTO_QUERY struct query query = query_start(
        database, "UPDATE jobs SET is_spooled = 1, revision = revision + 1, output_order = ?3"
                  " WHERE id = ?1 AND term = ?2");

    query_bind_text(&query, row->id);
    query_bind_integer(&query, row->term);
    query_bind_bytes(&query, row->output_order);

    return query_change(&query);
}

static int saved_size_read(struct database *database, const struct job_row *row, enum stream stream,
                           uint64_t *ret_size)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT coalesce(max(finish), 0) FROM chunks WHERE job_id = ?1 AND "
                              "attempt = ?2 AND stream = ?3");

    stream_bind(&query, row, stream);

    int status = query_fetch(&query);
    if (status == 0)
        *ret_size = (uint64_t)query_integer(&query);
    return status;
}

static int chunk_save(struct database *database, const struct job_row *row,
                      const struct spool *spool, enum stream stream, uint64_t offset, size_t size)
{
    AUTO_QUERY struct query query = query_start(
        database,
        "INSERT INTO chunks (job_id, attempt, stream, finish, data) VALUES (?1, ?2, ?3, ?4, ?5)");
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes data;

    int status = spool_read(spool, row->id, stream, offset, size, arena, &data);
    if (status < 0)
        return -ENODATA;
    stream_bind(&query, row, stream);
    query_bind_integer(&query, (int64_t)(offset + size));
    query_bind_bytes(&query, data);
    return query_step(&query);
}

static int chunks_drop(struct database *database, const struct job_row *row, enum stream stream,
                       uint64_t end)
{
    AUTO_QUERY struct query query = query_start(
        database,
        "DELETE FROM chunks WHERE job_id = ?1 AND attempt = ?2 AND stream = ?3 AND finish <= ?4");

    stream_bind(&query, row, stream);
    query_bind_integer(&query, (int64_t)end);
    return query_step(&query);
}

int database_chunks_save(struct database *database, const struct job_row *row,
                         const struct spool *spool, const uint64_t starts[STREAM_COUNT],
                         const uint64_t sizes[STREAM_COUNT])
{
    int status = job_mark(database, row);

    for (enum stream stream = 0; status == 0 && stream < STREAM_COUNT; stream++) {
        uint64_t saved = 0;

        if (sizes[stream] > 0)
            status = saved_size_read(database, row, stream, &saved);
        for (; status == 0 && saved < sizes[stream]; saved += CHUNK_BYTES_MAX)
            status = chunk_save(database, row, spool, stream, saved,
                                MIN(sizes[stream] - saved, CHUNK_BYTES_MAX));
        if (status == 0 && starts[stream] > 0)
            status = chunks_drop(database, row, stream, starts[stream]);
    }
    return status;
}

int database_chunks_trim(struct database *database, const struct job_row *row)
{
    AUTO_QUERY struct query query = query_start(
        database, "DELETE FROM chunks WHERE job_id = ?1 AND (attempt <> ?2 OR attempt = 0)");

    query_bind_text(&query, row->id);
    query_bind_integer(&query, row->attempt);
    return query_step(&query);
}

static int stream_load(struct database *database, const struct job_row *row, enum stream stream,
                       uint64_t size, struct arena *arena, struct chunk_row **chunks, size_t *count)
{
    /* Small chunks are joined, so that a job that wrote a line at a time is quick to read too.
     * The first may start after `size`, if a background job has dropped those before it. */
    AUTO_QUERY struct query query = query_start(
        database, "SELECT max(finish), string_agg(data, ''::bytea ORDER BY finish) FROM chunks"
                  " WHERE job_id = ?1 AND attempt = ?2 AND stream = ?3 AND finish > ?4"
                  " AND finish <= ?5 + (SELECT greatest(?4, finish - length(data)) FROM chunks"
                  "  WHERE job_id = ?1 AND attempt = ?2 AND stream = ?3 AND finish > ?4"
                  "  ORDER BY finish LIMIT 1)");

    stream_bind(&query, row, stream);
    query_bind_integer(&query, (int64_t)size);
    query_bind_integer(&query, LOADED_BYTES_MAX);

    int status = query_fetch(&query);
    uint64_t finish = status == 0 ? (uint64_t)query_integer(&query) : 0;
    if (finish > 0) {
        Bytes data = bytes_copy(arena, query_bytes(&query));

        ARENA_APPEND(arena, *chunks, *count, ((struct chunk_row){stream, finish - data.len, data}));
    }
    return status;
}

int database_chunks_load(struct database *database, const struct job_row *row,
                         const uint64_t sizes[STREAM_COUNT], enum stream end, struct arena *arena,
                         struct chunk_row **ret_rows, size_t *ret_count)
{
    int status = 0;

    for (enum stream stream = 0; status == 0 && stream < end; stream++)
        status = stream_load(database, row, stream, sizes[stream], arena, ret_rows, ret_count);
    return status;
}
