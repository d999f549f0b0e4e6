#include "broker/store/tables/blobs.h"

#include <errno.h>
#include <sys/param.h>

#include "base/text.h"
#include "broker/store/sql/query.h"
#include "proto/codec/digest.h"
#include "proto/model/stream.h"

/* A blob's time of use is written again only when it is this old. */
#define USE_PRECISION_MS 60000
#define EVICTABLE_AFTER_MS 3600000
/* Each blob counts as this many bytes more than its size, so that their number is bounded too. */
#define OVERHEAD_BYTES 1024
/* A sweep stops after about this many bytes, so that it does not hold up other writes for long. */
#define EXPIRED_BYTES_AT_ONCE (1024 * MIB)

static int blob_find(struct database *database, struct blob_row *row)
{
    AUTO_QUERY struct query query = query_start(
        database,
        "SELECT number, size, received, used_ms FROM blobs WHERE owner = ? AND digest = ?");

    query_bind_text(&query, row->owner);
    query_bind_text(&query, row->digest);
    int status = query_fetch(&query);
    if (status < 0)
        return status;

    row->number = query_integer(&query);
    row->size = (uint64_t)query_integer(&query);
    row->received = (uint64_t)query_integer(&query);
    row->used_ms = query_integer(&query);
    return 0;
}

int database_blob_use(struct database *database, struct blob_row *row)
{
    int status = blob_find(database, row);

    if (status < 0 || row->now_ms - row->used_ms < USE_PRECISION_MS)
        return status;

    AUTO_QUERY struct query query =
        query_start(database, "UPDATE blobs SET used_ms = ? WHERE number = ?");
    query_bind_integer(&query, row->now_ms);
    query_bind_integer(&query, row->number);
    return query_step(&query);
}

static int rows_delete(struct database *database, const char *sql, int64_t number)
{
    AUTO_QUERY struct query query = query_start(database, sql);

    query_bind_integer(&query, number);
    return query_step(&query);
}

static int blob_remove(struct database *database, int64_t number)
{
    int status = rows_delete(database, "DELETE FROM blobs WHERE number = ?", number);

    if (status < 0)
        return status;
    return rows_delete(database, "DELETE FROM blob_parts WHERE blob_number = ?", number);
}

/* An empty owner matches every owner. */
static int oldest_find(struct database *database, const char *owner, int64_t before_ms,
                       struct blob_row *ret_row)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT number, size FROM blobs WHERE used_ms < ?1"
                              " AND (owner = ?2 OR ?2 = '') ORDER BY used_ms LIMIT 1");

    query_bind_integer(&query, before_ms);
    query_bind_text(&query, owner);
    int status = query_fetch(&query);
    if (status == 0) {
        ret_row->number = query_integer(&query);
        ret_row->size = (uint64_t)query_integer(&query);
    }
    return status;
}

/* Returns -ENOENT if there are not that many bytes to remove. */
static int oldest_remove(struct database *database, const char *owner, int64_t before_ms,
                         uint64_t wanted_bytes)
{
    struct blob_row row = {0};
    int status = 0;

    for (uint64_t removed = 0; status == 0 && removed < wanted_bytes;
         removed += row.size + OVERHEAD_BYTES) {
        status = oldest_find(database, owner, before_ms, &row);
        if (status == 0)
            status = blob_remove(database, row.number);
    }
    return status;
}

static int owner_bytes_count(struct database *database, const char *owner, uint64_t *ret_bytes)
{
    AUTO_QUERY struct query query = query_start(
        database,
        "SELECT CAST(coalesce(sum(size), 0) AS BIGINT), count(*) FROM blobs WHERE owner = ?");

    query_bind_text(&query, owner);
    int status = query_fetch(&query);
    if (status == 0) {
        *ret_bytes = (uint64_t)query_integer(&query);
        *ret_bytes += (uint64_t)query_integer(&query) * OVERHEAD_BYTES;
    }
    return status;
}

static int blob_insert(struct database *database, const struct blob_row *row, uint64_t size)
{
    AUTO_QUERY struct query query =
        query_start(database, "INSERT INTO blobs (owner, digest, size, received, used_ms)"
                              " VALUES (?, ?, ?, 0, ?) ON CONFLICT DO NOTHING");

    query_bind_text(&query, row->owner);
    query_bind_text(&query, row->digest);
    query_bind_integer(&query, (int64_t)size);
    query_bind_integer(&query, row->now_ms);
    return query_step(&query);
}

int database_blob_begin(struct database *database, struct blob_row *row, uint64_t size,
                        uint64_t owner_bytes_max)
{
    uint64_t total = 0;
    int status = database_blob_use(database, row);

    /* An earlier upload that gave another size, and was never finished, was a mistake. */
    if (status == 0 && row->size != size && row->received < row->size)
        status = blob_remove(database, row->number);
    else if (status != -ENOENT)
        return status;

    if (status == 0 || status == -ENOENT)
        status = owner_bytes_count(database, row->owner, &total);
    total += size + OVERHEAD_BYTES;
    if (status == 0 && total > owner_bytes_max)
        status = oldest_remove(database, row->owner, row->now_ms - EVICTABLE_AFTER_MS,
                               total - owner_bytes_max);
    if (status < 0)
        return status == -ENOENT ? -EDQUOT : status;

    status = blob_insert(database, row, size);
    return status < 0 ? status : blob_find(database, row);
}

static int part_read(struct database *database, int64_t number, uint64_t offset,
                     struct arena *arena, Bytes *ret_data)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT data FROM blob_parts WHERE blob_number = ? AND start = ?");

    query_bind_integer(&query, number);
    query_bind_integer(&query, (int64_t)offset);
    int status = query_fetch(&query);
    if (status == 0)
        *ret_data = bytes_copy(arena, query_bytes(&query));
    return status;
}

struct part_reader {
    struct database *database;
    const struct blob_row *row;
    uint64_t offset;
    struct arena *arena;
};

static int part_next(void *context, Bytes *ret_part)
{
    struct part_reader *reader = context;

    arena_free(TAKE(reader->arena, arena_new()));
    *ret_part = bytes_of(NULL, 0);
    if (reader->offset == reader->row->size)
        return 0;

    int status =
        part_read(reader->database, reader->row->number, reader->offset, reader->arena, ret_part);
    reader->offset += ret_part->len;
    return status;
}

static int blob_verify(struct database *database, const struct blob_row *row)
{
    struct part_reader reader = {database, row};
    char digest[DIGEST_TEXT_SIZE];
    int status = digest_of_parts(part_next, &reader, digest);

    arena_free(reader.arena);
    if (status < 0 || text_equal(digest, row->digest))
        return status;
    status = blob_remove(database, row->number);
    return status < 0 ? status : -EBADMSG;
}

/* Returns -ESTALE if another broker has added to the blob meanwhile. */
static int end_move(struct database *database, const struct blob_row *row, uint64_t end)
{
    AUTO_QUERY struct query query =
        query_start(database, "UPDATE blobs SET received = ? WHERE number = ? AND received = ?");

    query_bind_integer(&query, (int64_t)end);
    query_bind_integer(&query, row->number);
    query_bind_integer(&query, (int64_t)row->received);
    return query_change(&query);
}

static int part_insert(struct database *database, const struct blob_row *row, Bytes data)
{
    AUTO_QUERY struct query query =
        query_start(database, "INSERT INTO blob_parts (blob_number, start, data) VALUES (?, ?, ?)");

    query_bind_integer(&query, row->number);
    query_bind_integer(&query, (int64_t)row->received);
    query_bind_bytes(&query, data);
    return query_step(&query);
}

int database_blob_append(struct database *database, struct blob_row *row, Bytes data)
{
    int status = end_move(database, row, row->received + data.len);

    if (status == -ESTALE)
        return blob_find(database, row);
    for (size_t done = 0; status == 0 && done < data.len; done += CHUNK_BYTES_MAX) {
        Bytes part = bytes_of(data.data + done, MIN(data.len - done, CHUNK_BYTES_MAX));

        status = part_insert(database, row, part);
        row->received += part.len;
    }
    return status < 0 || row->received < row->size ? status : blob_verify(database, row);
}

int database_blob_read(struct database *database, struct blob_row *row, uint64_t offset,
                       struct arena *arena, Bytes *ret_data)
{
    int status = blob_find(database, row);

    if (status < 0 || row->received < row->size)
        return status < 0 ? status : -ENOENT;
    return offset == row->size ? 0 : part_read(database, row->number, offset, arena, ret_data);
}

int database_blobs_expire(struct database *database, int64_t before_ms)
{
    int status = oldest_remove(database, "", before_ms - USE_PRECISION_MS, EXPIRED_BYTES_AT_ONCE);

    return status == -ENOENT ? 0 : status;
}
