/* job_search.h: Finds the jobs that match a filter, newest first.
 *
 * A search walks the index of the filter's rarest part, and checks the rest of the filter on each
 * row. It looks at a bounded number of rows, so that it does not delay the writes of jobs. Calls
 * block, as database.h describes. */
#pragma once
#include "broker/store/tables/jobs.h"

#define FILTER_HASHES_MAX 5

struct job_filter {
    /* Each of these is NULL to match any value. */
    const char *owner;
    const char *state;
    const char *verdict;
    /* Hashes from job_index.h, all of which the job must have. The unused last ones are 0. */
    int64_t hashes[FILTER_HASHES_MAX];
    int64_t since_ms;
    int64_t until_ms;
    const char *before_id; /* NULL to start at the newest. */
    size_t count_max;
};

/* Visits the jobs that match. If the search may have stopped short of the oldest job for its bound,
 * this gives the id of the last job that it looked at, which is always one of the filter's owner.
 * Otherwise it gives NULL. */
int database_jobs_search(struct database *database, const struct job_filter *filter,
                         job_row_visitor *visit, void *context, struct arena *arena,
                         const char **ret_last_id);
