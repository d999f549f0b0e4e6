#include "broker/store/sql/engine.h"
#include "broker/store/sql/query.h"
#include "broker/store/tables/shared.h"

int database_broker_renew(struct database *database, const char *own_id, int64_t lease_ms,
                          Bytes peer_status, bool *ret_had_expired)
{
    AUTO_QUERY struct query query = query_start(
        database,
        "INSERT INTO brokers (id, expires, bulletin)"
        " VALUES (?1, clock_timestamp() + ?2::bigint * interval '1 ms', ?3)"
        " ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, bulletin = excluded.bulletin"
        " RETURNING (SELECT count(*) FROM brokers WHERE id = ?1 AND expires > clock_timestamp())");

    query_bind_text(&query, own_id);
    query_bind_integer(&query, lease_ms);
    query_bind_bytes(&query, peer_status);

    int status = query_fetch(&query);
    if (status == 0)
        *ret_had_expired = query_integer(&query) == 0;
    return status;
}

int database_brokers_list(struct database *database, const char *own_id, struct arena *arena,
                          struct peer_status_row **ret_rows, size_t *ret_count)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT id, bulletin FROM brokers WHERE id <> ?1 AND expires > "
                              "clock_timestamp() ORDER BY id");
    int rows;

    query_bind_text(&query, own_id);
    while ((rows = query_step(&query)) > 0) {
        struct peer_status_row row = {.id = arena_string(arena, query_text(&query))};

        row.peer_status = bytes_copy(arena, query_bytes(&query));
        ARENA_APPEND(arena, *ret_rows, *ret_count, row);
    }
    return rows;
}

int database_forwarded_call_send(struct database *database, const char *recipient, Bytes forwarded)
{
    AUTO_QUERY struct query query =
        query_start(database, "INSERT INTO hops (recipient, body) VALUES (?1, ?2)");

    query_bind_text(&query, recipient);
    query_bind_bytes(&query, forwarded);
    return query_step(&query);
}

/* A call that has waited so long that its sender has given up is dropped. */
int database_forwarded_calls_take(struct database *database, const char *own_id,
                                  struct arena *arena, Bytes **ret_calls, size_t *ret_count)
{
    AUTO_QUERY struct query query = query_start(
        database,
        "WITH taken AS (DELETE FROM hops WHERE number IN"
        "  (SELECT number FROM hops WHERE recipient = ?1 ORDER BY number LIMIT ?2) RETURNING *)"
        " SELECT body FROM taken WHERE sent > now() - interval '30 s' ORDER BY number");
    int rows;

    query_bind_text(&query, own_id);
    query_bind_integer(&query, FORWARDED_CALLS_AT_ONCE);
    while ((rows = query_step(&query)) > 0)
        ARENA_APPEND(arena, *ret_calls, *ret_count, bytes_copy(arena, query_bytes(&query)));
    return rows;
}

/* A broker's row is kept long after its lease has ended, because a job may still be assigned to
 * it. */
int database_shared_expire(struct database *database)
{
    static const char *const removals[] = {
        "DELETE FROM hops WHERE number IN"
        " (SELECT number FROM hops WHERE sent < now() - interval '1 min' FOR UPDATE SKIP LOCKED)",
        "DELETE FROM claims WHERE name IN"
        " (SELECT name FROM claims WHERE expires < now() FOR UPDATE SKIP LOCKED)",
        "DELETE FROM workers WHERE id IN"
        " (SELECT id FROM workers WHERE seen < now() - interval '1 day' FOR UPDATE SKIP LOCKED)",
        "DELETE FROM brokers WHERE id IN (SELECT id FROM brokers b WHERE expires < now() - "
        "interval '1 hour'"
        "  AND NOT EXISTS (SELECT FROM jobs WHERE keeper = b.id AND finished_ms IS NULL)"
        "  AND NOT EXISTS (SELECT FROM sandboxes WHERE keeper = b.id) FOR UPDATE SKIP LOCKED)",
    };
    int status = 0;

    for (size_t i = 0; status == 0 && i < COUNT_OF(removals); i++) {
        AUTO_QUERY struct query query = query_start(database, removals[i]);

        status = query_step(&query);
    }
    return status;
}
