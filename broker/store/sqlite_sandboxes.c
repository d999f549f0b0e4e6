#include "broker/store/sqlite.h"

/* What an upload counts for besides its content, so that empty ones are bounded too. */
#define UPLOAD_OVERHEAD_BYTES 512

int database_sandbox_save(struct database *database, const char *id, Bytes record)
{
    static const char saving[] = "INSERT INTO sandboxes (id, record) VALUES (?1, ?2) ON CONFLICT "
                                 "(id) DO UPDATE SET record = ?2";
    static const char removing[] = "DELETE FROM sandboxes WHERE id = ?1";
    AUTO_QUERY struct query query = query_start(database, record.len > 0 ? saving : removing);

    query_bind_text(&query, id);
    if (record.len > 0)
        query_bind_bytes(&query, record);
    return query_step(&query);
}

int database_sandboxes_walk(struct database *database,
                            bool (*visit)(void *context, const char *id, Bytes record),
                            void *context)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT id, record FROM sandboxes ORDER BY rowid");
    int rows;

    while ((rows = query_step(&query)) > 0) {
        const char *id = query_text(&query);

        if (!visit(context, id, query_bytes(&query)))
            return -EIO;
    }
    return rows;
}

static void place_bind(struct query *query, const struct upload_row *row)
{
    query_bind_text(query, row->owner);
    query_bind_text(query, row->key);
    query_bind_text(query, row->path);
}

int database_upload_save(struct database *database, const struct upload_row *row)
{
    AUTO_QUERY struct query query =
        query_start(database, "INSERT OR REPLACE INTO uploads (owner, key, path, at_ms, charge, "
                              "content) SELECT ?1, ?2, ?3, ?4, ?5, ?6"
                              " WHERE ?5 + (SELECT total(charge) FROM uploads WHERE owner = ?1 AND "
                              "(key, path) != (?2, ?3)) <= ?7");

    place_bind(&query, row);
    query_bind_integer(&query, row->at_ms);
    query_bind_integer(&query,
                       (int64_t)(row->content.len + strlen(row->path) + UPLOAD_OVERHEAD_BYTES));
    query_bind_bytes(&query, row->content);
    query_bind_integer(&query, (int64_t)row->owner_bytes_max);
    if (query_step(&query) < 0)
        return -EIO;
    return query_changes(&query) > 0 ? 0 : -EDQUOT;
}

int database_upload_load(struct database *database, struct upload_row *row, struct arena *arena)
{
    AUTO_QUERY struct query query = query_start(
        database, "SELECT content FROM uploads WHERE owner = ? AND key = ? AND path = ?");

    place_bind(&query, row);
    int status = query_fetch(&query);
    if (status == 0)
        row->content = bytes_copy(arena, query_bytes(&query));
    return status;
}

int database_uploads_remove(struct database *database, const struct upload_row *row)
{
    AUTO_QUERY struct query query =
        query_start(database, "DELETE FROM uploads WHERE owner = ? AND key = ?");

    query_bind_text(&query, row->owner);
    query_bind_text(&query, row->key);
    return query_step(&query);
}

int database_uploads_expire(struct database *database, int64_t before_ms, size_t count_max)
{
    AUTO_QUERY struct query query = query_start(
        database,
        "DELETE FROM uploads WHERE rowid IN (SELECT rowid FROM uploads WHERE at_ms < ? LIMIT ?)");

    query_bind_integer(&query, before_ms);
    query_bind_integer(&query, (int64_t)count_max);
    return query_step(&query);
}
