#include "broker/store/tables/job_search.h"

#include "base/text.h"
#include "broker/store/tables/rows.h"
#include "proto/model/result.h"

#define ROWS_LOOKED_AT_MAX 10000

/* All the statements take the same parameters. ?1 is the owner, ?2 the state, ?3 the verdict, and
 * ?4 to ?8 the hashes. ?9 and ?10 are the oldest position, and ?11 and ?12 the one after the
 * newest. ?13 is a count. */

/* clang-format off */
#define WITHIN(TIME, NUMBER) \
    " (" TIME ", " NUMBER ") >= (?9, ?10) AND (" TIME ", " NUMBER ") < (?11, ?12)"
#define NEWEST_FIRST(TIME, NUMBER) " ORDER BY " TIME " DESC, " NUMBER " DESC"

#define HAS_LABEL(HASH) \
    " AND (" HASH " = 0 OR EXISTS (SELECT 1 FROM job_labels other WHERE other.hash = " HASH \
    "  AND other.job_ms = created_ms AND other.job_number = number LIMIT 1 OFFSET 0))"
#define MATCHES \
    " (?1 IS NULL OR owner = ?1) AND (?2 IS NULL OR state = ?2) AND (?3 IS NULL OR verdict = ?3)" \
    HAS_LABEL("?5") HAS_LABEL("?6") HAS_LABEL("?7") HAS_LABEL("?8")

#define PLAN(TABLE, JOIN, TIME, NUMBER, KEY) { \
    "SELECT created_ms, number, id FROM jobs WHERE number = (SELECT " NUMBER " FROM " TABLE \
    "  WHERE " KEY WITHIN(TIME, NUMBER) NEWEST_FIRST(TIME, NUMBER) " LIMIT 1 OFFSET ?13)", \
    "SELECT " JOB_COLUMNS " FROM " TABLE JOIN " WHERE " KEY WITHIN(TIME, NUMBER) " AND" MATCHES \
    NEWEST_FIRST(TIME, NUMBER) " LIMIT ?13"}
#define JOBS_PLAN(KEY) PLAN("jobs", "", "created_ms", "number", KEY)
#define LABELS_PLAN(KEY) \
    PLAN("job_labels", " JOIN jobs ON number = job_number", "job_ms", "job_number", KEY)
/* clang-format on */

/* The statements that walk one index. */
struct plan {
    const char *find_bound; /* Gives the last row that a search may look at. */
    const char *list;
};

/* A job's place in the order of listings. */
struct position {
    int64_t created_ms;
    int64_t number;
};

struct search {
    struct database *database;
    const struct job_filter *filter;
    struct position oldest;
    struct position end;
};

/* Each pair has a plan for everyone's jobs, and one for an owner's. The index of states does not
 * start with the owner, but it is no larger than the queue. */
static const struct plan by_time[] = {JOBS_PLAN(""), JOBS_PLAN("owner = ?1 AND")};
static const struct plan by_label[] = {LABELS_PLAN("hash = ?4 AND"),
                                       LABELS_PLAN("job_owner = ?1 AND hash = ?4 AND")};
static const struct plan by_verdict[] = {
    JOBS_PLAN("verdict = ?3 AND verdict <> 'ok' AND"),
    JOBS_PLAN("owner = ?1 AND verdict = ?3 AND verdict <> 'ok' AND")};
static const struct plan by_state =
    JOBS_PLAN("state = ?2 AND state <> 'finished' AND (?1 IS NULL OR owner = ?1) AND");

static const struct plan *plan_choose(const struct job_filter *filter)
{
    size_t variant = filter->owner != NULL;

    if (filter->hashes[0] != 0)
        return &by_label[variant];
    if (filter->state != NULL && !text_equal(filter->state, STATE_FINISHED))
        return &by_state;
    if (filter->verdict != NULL && !text_equal(filter->verdict, VERDICT_OK))
        return &by_verdict[variant];
    return &by_time[variant];
}

static void search_bind(struct query *query, const struct search *search, size_t count)
{
    query_bind_text(query, search->filter->owner);
    query_bind_text(query, search->filter->state);
    query_bind_text(query, search->filter->verdict);
    for (size_t i = 0; i < FILTER_HASHES_MAX; i++)
        query_bind_integer(query, search->filter->hashes[i]);
    query_bind_integer(query, search->oldest.created_ms);
    query_bind_integer(query, search->oldest.number);
    query_bind_integer(query, search->end.created_ms);
    query_bind_integer(query, search->end.number);
    query_bind_integer(query, (int64_t)count);
}

static struct position position_read(struct query *query)
{
    struct position position = {.created_ms = query_integer(query)};

    position.number = query_integer(query);
    return position;
}

/* Returns -ENOENT if the job that the previous page ended with has been removed. */
static int end_find(struct search *search)
{
    AUTO_QUERY struct query query =
        query_start(search->database, "SELECT created_ms, number FROM jobs"
                                      " WHERE id = ?1 AND (?2 IS NULL OR owner = ?2)");

    query_bind_text(&query, search->filter->before_id);
    query_bind_text(&query, search->filter->owner);

    int status = query_fetch(&query);
    if (status < 0)
        return status;

    struct position found = position_read(&query);
    if (found.created_ms < search->end.created_ms)
        search->end = found;
    return 0;
}

static int bound_find(struct search *search, const struct plan *plan, struct arena *arena,
                      const char **ret_last_id)
{
    AUTO_QUERY struct query query = query_start(search->database, plan->find_bound);

    search_bind(&query, search, ROWS_LOOKED_AT_MAX);

    int rows = query_step(&query);
    if (rows <= 0)
        return rows;
    search->oldest = position_read(&query);
    *ret_last_id = arena_string(arena, query_text(&query));
    return 0;
}

int database_jobs_search(struct database *database, const struct job_filter *filter,
                         job_row_visitor *visit, void *context, struct arena *arena,
                         const char **ret_last_id)
{
    const struct plan *plan = plan_choose(filter);
    struct search search = {database, filter, {filter->since_ms}, {filter->until_ms}};
    AUTO_QUERY struct query query = query_start(database, plan->list);

    *ret_last_id = NULL;

    int status = filter->before_id != NULL ? end_find(&search) : 0;
    if (status == 0)
        status = bound_find(&search, plan, arena, ret_last_id);
    if (status < 0)
        return status == -ENOENT ? 0 : status;
    search_bind(&query, &search, filter->count_max);
    return job_rows_walk(&query, visit, context);
}
