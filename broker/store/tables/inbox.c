#include "broker/store/tables/inbox.h"

#include "base/memory.h"
#include "base/string_list.h"
#include "broker/store/sql/query.h"

#define DAY_MS ((int64_t)86400000)
#define OPEN_KEPT_MS (7 * DAY_MS)
#define FINISHED_KEPT_MS (2 * DAY_MS)
#define FINISHED_MAX 1000000
#define PAGE_BYTES (768 * KIB)

/* Each statement about a holder starts with these three parameters. */
#define IN_QUEUE "owner = ?1 AND queue = ?2"
#define HELD IN_QUEUE " AND holder = ?3"

static struct query holder_query_start(struct database *database, const char *sql,
                                       const struct inbox_access *access)
{
    struct query query = query_start(database, sql);

    query_bind_text(&query, access->owner);
    query_bind_text(&query, access->holder->queue);
    query_bind_text(&query, access->holder->id);
    return query;
}

static PbInboxEntry *entry_new(const char *key, Bytes record, struct arena *arena)
{
    PbInboxEntry *entry = pb_inbox_entry_new(arena);

    entry->key = arena_string(arena, key);
    if (record.len > 0)
        entry->record = bytes_copy(arena, record);
    return entry;
}

static int entry_find(struct database *database, const struct inbox_access *access, const char *key,
                      struct arena *arena, PbInboxEntry **ret_entry)
{
    AUTO_QUERY struct query query =
        holder_query_start(database,
                           "SELECT CASE WHEN holder = ?3 THEN is_open ELSE 0 END, record"
                           " FROM inbox WHERE " IN_QUEUE " AND key = ?4",
                           access);

    query_bind_text(&query, key);

    int status = query_fetch(&query);
    if (status == 0)
        *ret_entry = query_integer(&query) != 0 ? entry_new(key, query_bytes(&query), arena) : NULL;
    return status;
}

static int room_check(struct database *database, const char *owner)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT count(*) FROM inbox WHERE owner = ? AND is_open = 1");

    query_bind_text(&query, owner);

    int status = query_fetch(&query);
    return status == 0 && query_integer(&query) >= INBOX_OPEN_MAX ? -EDQUOT : status;
}

/* Another broker may add the same key at the same moment, so a conflict is no error. */
static int entry_insert(struct database *database, const struct inbox_access *access,
                        const PbInboxEntry *entry)
{
    AUTO_QUERY struct query query = holder_query_start(
        database,
        "INSERT INTO inbox (owner, queue, holder, key, place, added_ms, lease_ends_ms, record,"
        " is_open) VALUES (?1,?2,?3,?4,?5,?6,?7,?8,1) ON CONFLICT DO NOTHING",
        access);

    query_bind_text(&query, entry->key);
    query_bind_text(&query, access->holder->place);
    query_bind_integer(&query, access->now_ms);
    query_bind_integer(&query, access->now_ms + INBOX_LEASE_MS);
    query_bind_bytes(&query, entry->record);
    return query_step(&query);
}

int database_inbox_add(struct database *database, const struct inbox_access *access,
                       const PbInboxEntry *entry, struct arena *arena, PbInboxEntry **ret_entry)
{
    int status = entry_find(database, access, entry->key, arena, ret_entry);

    if (status != -ENOENT)
        return status;
    status = room_check(database, access->owner);
    if (status == 0)
        status = entry_insert(database, access, entry);
    return status < 0 ? status : entry_find(database, access, entry->key, arena, ret_entry);
}

int database_inbox_update(struct database *database, const struct inbox_access *access,
                          const PbInboxEntry *entry, bool finishes)
{
    AUTO_QUERY struct query query = holder_query_start(
        database,
        "UPDATE inbox SET is_open = ?5, record = ?6 WHERE " HELD " AND key = ?4 AND is_open >= ?5",
        access);

    query_bind_text(&query, entry->key);
    query_bind_integer(&query, !finishes);
    query_bind_bytes(&query, finishes ? bytes_of(NULL, 0) : entry->record);
    return query_change(&query);
}

/* A lease that was renewed a moment ago is left alone, so that a holder that claims page after page
 * does not write all its rows each time. */
int database_inbox_claim(struct database *database, const struct inbox_access *access,
                         int64_t ended_ms)
{
    AUTO_QUERY struct query query = holder_query_start(
        database,
        "UPDATE inbox SET holder = ?3, place = ?4, lease_ends_ms = ?5 WHERE " IN_QUEUE
        " AND is_open = 1 AND CASE WHEN holder = ?3 THEN lease_ends_ms < ?5 - 1000"
        " ELSE place = ?4 OR lease_ends_ms < ?6 END",
        access);

    query_bind_text(&query, access->holder->place);
    query_bind_integer(&query, access->now_ms + INBOX_LEASE_MS);
    query_bind_integer(&query, ended_ms);
    return query_step(&query);
}

int database_inbox_list(struct database *database, const struct inbox_access *access,
                        const struct index *known, struct arena *arena,
                        PbClaimEntriesResponse *page)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    AUTO_QUERY struct query query = holder_query_start(
        database, "SELECT key FROM inbox WHERE " HELD " AND is_open = 1 ORDER BY number", access);
    struct string_list keys = {0};
    size_t size = 0;
    int status;

    while ((status = query_step(&query)) > 0) {
        const char *key = query_text(&query);

        if (index_find(known, key) == NULL)
            string_list_add(&keys, scratch, "%s", key);
    }
    for (size_t i = 0; status == 0 && i < keys.count; i++) {
        PbInboxEntry *entry = NULL;

        page->truncated = size > PAGE_BYTES;
        if (page->truncated)
            break;
        status = entry_find(database, access, keys.items[i], arena, &entry);
        if (entry == NULL)
            continue;
        size += message_size(entry);
        ARENA_APPEND(arena, page->entries, page->n_entries, entry);
    }
    return status == -ENOENT ? 0 : status;
}

int database_inbox_expire(struct database *database, int64_t now_ms, size_t count_max,
                          size_t *ret_count)
{
    AUTO_QUERY struct query query = query_start(
        database,
        "DELETE FROM inbox WHERE number IN (SELECT number FROM inbox"
        " WHERE added_ms < ?1 AND (is_open = 0 OR added_ms < ?2)"
        " UNION ALL SELECT number FROM inbox"
        " WHERE is_open = 0 AND number <= (SELECT max(number) FROM inbox) - ?3 LIMIT ?4)");

    query_bind_integer(&query, now_ms - FINISHED_KEPT_MS);
    query_bind_integer(&query, now_ms - OPEN_KEPT_MS);
    query_bind_integer(&query, FINISHED_MAX);
    query_bind_integer(&query, (int64_t)count_max);

    int status = query_step(&query);
    *ret_count = status == 0 ? query_changes(&query) : 0;
    return status;
}
