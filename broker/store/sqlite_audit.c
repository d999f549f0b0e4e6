#include "broker/store/sqlite.h"

#define AUDIT_COLUMNS \
    "at_ms, principal, role, method, job_id, summary, outcome, code, rule, policy, count"

int database_audit_append(struct database *database, int64_t at_ms, const PbAuditRecord *record)
{
    AUTO_QUERY struct query query = query_start(database, "INSERT INTO audit (" AUDIT_COLUMNS
                                                          ") VALUES (?,?,?,?,?,?,?,?,?,?,?)");

    query_bind_integer(&query, at_ms);
    query_bind_text(&query, record->principal);
    query_bind_text(&query, record->role);
    query_bind_text(&query, record->method);
    query_bind_text(&query, record->job_id);
    query_bind_text(&query, record->summary);
    query_bind_text(&query, record->outcome);
    query_bind_text(&query, record->code);
    query_bind_text(&query, record->rule);
    query_bind_text(&query, record->policy);
    query_bind_integer(&query, record->count);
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
    if (query_step(&query) < 0)
        return -EIO;
    *ret_count = query_changes(&query);
    return 0;
}
