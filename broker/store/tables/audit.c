#include "broker/store/tables/audit.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "broker/store/sql/engine.h"
#include "broker/store/sql/query.h"

/* One search looks at no more rows than this, so that it does not delay the writes of jobs. */
#define ROWS_LOOKED_AT_MAX 20000

/* The text fields of an AuditRecord, each in the column of its name. */
#define TEXT_FIELDS(X) \
    X(principal)       \
    X(role)            \
    X(method)          \
    X(job_id)          \
    X(summary) X(outcome) X(code) X(rule) X(policy) X(user) X(channel) X(user_role) X(reason)
#define COLUMN(name) ", \"" #name "\""
#define LENGTH(name) " + length(\"" #name "\")"
#define PARAMETER(name) ", ?"
#define ROW_BYTES "64" TEXT_FIELDS(LENGTH)

int database_audit_append(struct database *database, int64_t at_ms, const PbAuditRecord *record)
{
    AUTO_QUERY struct query query =
        query_start(database, "INSERT INTO audit (at_ms, count" TEXT_FIELDS(
                                  COLUMN) ") VALUES (?, ?" TEXT_FIELDS(PARAMETER) ")");

    query_bind_integer(&query, at_ms);
    query_bind_integer(&query, record->count);
#define X(name) query_bind_text(&query, record->name);
    TEXT_FIELDS(X)
#undef X
    return query_step(&query);
}

static PbAuditRecord *record_read(struct query *query, struct arena *arena)
{
    PbAuditRecord *record = pb_audit_record_new(arena);

    record->at = clock_format(query_integer(query), arena_take(arena, CLOCK_TEXT_SIZE));
    record->count = (uint32_t)query_integer(query);
#define X(name) record->name = arena_string(arena, query_text(query));
    TEXT_FIELDS(X)
#undef X
    return record;
}

/* Both statements take the same parameters, which search_bind lists. */
/* clang-format off */
#define PLAN(KEY) { \
    "SELECT number FROM audit WHERE " KEY " number < ?2 ORDER BY number DESC LIMIT 1 OFFSET ?11", \
    "SELECT number, at_ms, count" TEXT_FIELDS(COLUMN) " FROM audit" \
    " WHERE " KEY " number >= ?1 AND number < ?2 AND at_ms >= ?3 AND at_ms < ?4" \
    " AND (?5 IS NULL OR ?5 IN (principal, \"user\", principal || '/' || \"user\"))" \
    " AND (?6 IS NULL OR outcome = ?6) AND (?8 IS NULL OR ?8 IN (role, user_role))" \
    " AND (?9 IS NULL OR method = ?9) AND (?10 IS NULL OR code = ?10)" \
    " ORDER BY number DESC LIMIT ?11"}
/* clang-format on */

/* The statements that walk one index. */
struct plan {
    const char *find_bound; /* Gives the last record that a search may look at. */
    const char *list;
};

static const struct plan *plan_choose(const struct audit_filter *filter)
{
    static const struct plan of_job = PLAN("job_id = ?7 AND job_id <> '' AND");
    static const struct plan of_denials = PLAN("outcome = 'denied' AND");
    static const struct plan of_all = PLAN("");

    if (filter->job_id != NULL)
        return &of_job;
    return filter->outcome != NULL && text_equal(filter->outcome, "denied") ? &of_denials : &of_all;
}

static void search_bind(struct query *query, const struct audit_filter *filter, int64_t start,
                        int64_t end, size_t count)
{
    query_bind_integer(query, start);
    query_bind_integer(query, end);
    query_bind_integer(query, filter->since_ms);
    query_bind_integer(query, filter->until_ms);
    query_bind_text(query, filter->principal);
    query_bind_text(query, filter->outcome);
    query_bind_text(query, filter->job_id);
    query_bind_text(query, filter->role);
    query_bind_text(query, filter->method);
    query_bind_text(query, filter->code);
    query_bind_integer(query, (int64_t)count);
}

/* Gives 0 if the search can reach the oldest record. */
static int start_find(struct database *database, const struct audit_filter *filter, int64_t end,
                      int64_t *ret_start)
{
    AUTO_QUERY struct query query = query_start(database, plan_choose(filter)->find_bound);

    search_bind(&query, filter, 0, end, ROWS_LOOKED_AT_MAX);

    int rows = query_step(&query);
    *ret_start = rows > 0 ? query_integer(&query) : 0;
    return MIN(rows, 0);
}

int database_audit_list(struct database *database, const struct audit_filter *filter,
                        int64_t *position, struct arena *arena, PbListAuditResponse *page)
{
    AUTO_QUERY struct query query = query_start(database, plan_choose(filter)->list);
    int64_t start = 0;

    int rows = start_find(database, filter, *position, &start);
    if (rows < 0)
        return rows;

    /* The one record more shows whether there is another page. */
    search_bind(&query, filter, start, *position, filter->count_max + 1);
    while ((rows = query_step(&query)) > 0 && page->n_records < filter->count_max) {
        *position = query_integer(&query);
        ARENA_APPEND(arena, page->records, page->n_records, record_read(&query, arena));
    }
    if (rows == 0)
        *position = start;
    return MIN(rows, 0);
}

int database_audit_list_sizes(struct database *database, int64_t end, size_t count_max,
                              struct arena *arena, struct audit_size **ret_rows, size_t *ret_count)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT number, principal, \"user\", CAST(" ROW_BYTES " AS BIGINT)"
                              " FROM audit WHERE number < ? ORDER BY number DESC LIMIT ?");
    int rows;

    query_bind_integer(&query, end);
    query_bind_integer(&query, (int64_t)count_max);
    while ((rows = query_step(&query)) > 0) {
        struct audit_size row = {.number = query_integer(&query)};

        row.principal = arena_string(arena, query_text(&query));
        row.user = arena_string(arena, query_text(&query));
        row.bytes = (uint64_t)query_integer(&query);
        ARENA_APPEND(arena, *ret_rows, *ret_count, row);
    }
    return rows;
}

int database_audit_remove(struct database *database, int64_t number)
{
    AUTO_QUERY struct query query = query_start(database, "DELETE FROM audit WHERE number = ?");

    query_bind_integer(&query, number);
    return query_step(&query);
}

/* Records are added in the order of time, so only the first few need to be looked at. */
int database_audit_expire(struct database *database, int64_t before_ms, size_t count_max,
                          size_t *ret_count)
{
    AUTO_QUERY struct query query =
        query_start(database, "DELETE FROM audit WHERE at_ms < ? AND number IN"
                              " (SELECT number FROM audit ORDER BY number LIMIT ?)");

    query_bind_integer(&query, before_ms);
    query_bind_integer(&query, (int64_t)count_max);

    int status = query_step(&query);
    if (status == 0)
        *ret_count = query_changes(&query);
    return status;
}
