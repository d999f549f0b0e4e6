/* rows.h: Reads whole rows, for the files that implement database.h and shared.h. */
#pragma once
#include "broker/store/sql/query.h"
#include "broker/store/tables/jobs.h"
#include "broker/store/tables/sandboxes.h"

#define JOB_COLUMNS                                                                     \
    "id, owner, state, worker_id, worker_is_embedded, attempt, keeper, term, revision," \
    " created_ms, ticket, result, is_spooled, has_expired, stdout, stderr, fetched, output_order"

/* Reads a row with those columns. It is valid until the next step. */
struct job_row job_row_read(struct query *query);
struct job_row job_row_copy(struct job_row row, struct arena *arena);

/* Runs a query that gives those columns, and visits its rows. */
int job_rows_walk(struct query *query, job_row_visitor *visit, void *context);

/* Runs a query that gives an id and a record, and appends its rows. */
int sandbox_rows_collect(struct query *query, struct arena *arena, struct sandbox_row **ret_rows,
                         size_t *ret_count);
