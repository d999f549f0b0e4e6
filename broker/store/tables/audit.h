/* audit.h: Reads and writes the table of audit records. Calls block, as database.h describes. */
#pragma once
#include "base/arena.h"
#include "broker/store/sql/engine.h"

/* Adds a record at that time. The record's own `at` is ignored. */
int database_audit_append(struct database *database, int64_t at_ms, const PbAuditRecord *record);
struct audit_filter {
    /* Each of these is NULL to match any value. */
    const char *principal;
    const char *outcome;
    const char *job_id;
    const char *role;
    const char *method;
    const char *code;
    int64_t since_ms;
    int64_t until_ms;
    size_t count_max;
};

/* Adds the matching records from before `*position` to the page, newest first, and moves the
 * position back. The position starts at INT64_MAX, and is 0 at the end. One call looks at a bounded
 * number of records. */
int database_audit_list(struct database *database, const struct audit_filter *filter,
                        int64_t *position, struct arena *arena, PbListAuditResponse *page);
/* Removes up to `count_max` records from before that time. */
int database_audit_expire(struct database *database, int64_t before_ms, size_t count_max,
                          size_t *ret_count);

/* Says whose a record is, and about how many bytes it takes in the store. */
struct audit_size {
    int64_t number;
    const char *principal;
    const char *user;
    uint64_t bytes;
};

/* Lists the records that are numbered below `end`, newest first. */
int database_audit_list_sizes(struct database *database, int64_t end, size_t count_max,
                              struct arena *arena, struct audit_size **ret_rows, size_t *ret_count);
int database_audit_remove(struct database *database, int64_t number);
