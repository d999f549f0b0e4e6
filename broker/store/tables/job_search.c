#include "broker/store/tables/job_search.h"

#include "base/text.h"
#include "broker/store/tables/rows.h"
#include "proto/model/result.h"

/* The writes of all jobs wait while a search runs, and checking a row can take 10 microseconds. */
#define ROWS_LOOKED_AT_MAX 2000

/* All the statements take the same parameters. ?1 is the owner, ?2 the state, ?3 the verdict, and
 * ?4 to ?8 the hashes. ?9 and ?10 are the oldest position, and ?11 and ?12 the one after the
 * newest. ?13 is a count, and ?14 the hash whose jobs are being walked. */

/* clang-format off */
#define WITHIN(TIME, NUMBER) \
    " (" TIME ", " NUMBER ") >= (?9, ?10) AND (" TIME ", " NUMBER ") < (?11, ?12)"
#define NEWEST_FIRST(TIME, NUMBER) " ORDER BY " TIME " DESC, " NUMBER " DESC"

/* The offset keeps PostgreSQL from reading all the jobs of a label into a hash table. */
#define HAS_LABEL(HASH) \
    " AND (" HASH " IN (0, ?14) OR EXISTS (SELECT 1 FROM job_labels other" \
    "  WHERE other.hash = " HASH " AND other.job_ms = created_ms AND other.job_number = number" \
    "  LIMIT 1 OFFSET 0))"
#define MATCHES \
    " (?1 IS NULL OR owner = ?1) AND (?2 IS NULL OR state = ?2) AND (?3 IS NULL OR verdict = ?3)" \
    HAS_LABEL("?4") HAS_LABEL("?5") HAS_LABEL("?6") HAS_LABEL("?7") HAS_LABEL("?8")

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

/* One way to carry out a search. */
struct search {
    struct database *database;
    const struct job_filter *filter;
    struct position oldest;
    struct position end;
    const struct plan *plan;
    int64_t hash;        /* 0 unless the plan walks a label's jobs. */
    const char *last_id; /* The job at `oldest`, or NULL if the bound does not stop the search. */
};

/* Each pair has a plan for everyone's jobs, and one for an owner's. The index of states does not
 * start with the owner, but it is no larger than the queue. */
static const struct plan by_time[] = {JOBS_PLAN(""), JOBS_PLAN("owner = ?1 AND")};
static const struct plan by_label[] = {LABELS_PLAN("hash = ?14 AND"),
                                       LABELS_PLAN("job_owner = ?1 AND hash = ?14 AND")};
static const struct plan by_verdict[] = {
    JOBS_PLAN("verdict = ?3 AND verdict <> 'ok' AND"),
    JOBS_PLAN("owner = ?1 AND verdict = ?3 AND verdict <> 'ok' AND")};
static const struct plan by_state =
    JOBS_PLAN("state = ?2 AND state <> 'finished' AND (?1 IS NULL OR owner = ?1) AND");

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
    query_bind_integer(query, search->hash);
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

static int bound_find(struct search *search, struct arena *arena)
{
    AUTO_QUERY struct query query = query_start(search->database, search->plan->find_bound);

    search_bind(&query, search, ROWS_LOOKED_AT_MAX);

    int rows = query_step(&query);
    if (rows <= 0)
        return rows;
    search->oldest = position_read(&query);
    search->last_id = arena_string(arena, query_text(&query));
    return 0;
}

/* Makes the plan the best one if it gets further back within the bound. */
static int plan_offer(struct search *best, struct search candidate, const struct plan *plan,
                      int64_t hash, struct arena *arena)
{
    if (best->plan != NULL && best->last_id == NULL)
        return 0;
    candidate.plan = plan;
    candidate.hash = hash;

    int status = bound_find(&candidate, arena);
    if (status == 0 && (best->plan == NULL || candidate.last_id == NULL ||
                        candidate.oldest.created_ms < best->oldest.created_ms))
        *best = candidate;
    return status;
}

static int plan_choose(struct search *search, struct arena *arena)
{
    const struct search start = *search;
    const struct job_filter *filter = search->filter;
    size_t variant = filter->owner != NULL;
    int status = 0;

    if (filter->state != NULL && !text_equal(filter->state, STATE_FINISHED))
        status = plan_offer(search, start, &by_state, 0, arena);
    if (status == 0 && filter->verdict != NULL && !text_equal(filter->verdict, VERDICT_OK))
        status = plan_offer(search, start, &by_verdict[variant], 0, arena);
    for (size_t i = 0; status == 0 && i < FILTER_HASHES_MAX && filter->hashes[i] != 0; i++)
        status = plan_offer(search, start, &by_label[variant], filter->hashes[i], arena);
    if (status == 0 && search->plan == NULL)
        status = plan_offer(search, start, &by_time[variant], 0, arena);
    return status;
}

int database_jobs_search(struct database *database, const struct job_filter *filter,
                         job_row_visitor *visit, void *context, struct arena *arena,
                         const char **ret_last_id)
{
    struct search search = {database, filter, {filter->since_ms}, {filter->until_ms}};

    int status = filter->before_id != NULL ? end_find(&search) : 0;
    if (status == 0)
        status = plan_choose(&search, arena);
    *ret_last_id = search.last_id;
    if (status < 0)
        return status == -ENOENT ? 0 : status;

    AUTO_QUERY struct query query = query_start(database, search.plan->list);
    search_bind(&query, &search, filter->count_max);
    return job_rows_walk(&query, visit, context);
}
