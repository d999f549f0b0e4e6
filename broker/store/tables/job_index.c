#include "broker/store/tables/job_index.h"

#include <sys/param.h>

#include "base/text.h"
#include "proto/codec/digest.h"

/* This many hexadecimal digits fit a positive BIGINT. */
#define HASH_DIGITS 15

struct old_job {
    int64_t number;
    const char *id;
    const PbJobMetadata *metadata; /* NULL if it is damaged. */
    const PbResult *result;        /* NULL if it is damaged. Empty if the job is unfinished. */
};

static int64_t hash_of(const char *text)
{
    char digest[DIGEST_TEXT_SIZE];

    digest_of(bytes_of_text(text), digest);
    digest[HASH_DIGITS] = '\0';
    return strtoll(digest, NULL, 16) + 1;
}

int64_t job_label_hash(const char *name, const char *value)
{
    AUTO_FREE char *text = string_format("%zu %s%s", strlen(name), name, value);

    return hash_of(text);
}

int64_t job_id_hash(const char *callers_id)
{
    AUTO_FREE char *text = string_format("id %s", callers_id);

    return hash_of(text);
}

static int label_insert(struct database *database, const char *id, int64_t hash)
{
    AUTO_QUERY struct query query =
        query_start(database, "INSERT INTO job_labels (hash, job_ms, job_owner, job_number)"
                              " SELECT ?, created_ms, owner, number FROM jobs WHERE id = ?"
                              " ON CONFLICT DO NOTHING");

    query_bind_integer(&query, hash);
    query_bind_text(&query, id);
    return query_step(&query);
}

int database_job_index(struct database *database, const char *id, const PbJobMetadata *metadata)
{
    int status =
        text_is_empty(metadata->id) ? 0 : label_insert(database, id, job_id_hash(metadata->id));

    for (size_t i = 0; status == 0 && i < metadata->n_labels; i++)
        status = label_insert(database, id,
                              job_label_hash(metadata->labels[i]->key, metadata->labels[i]->value));
    return status;
}

static int old_job_index(struct database *database, const struct old_job *job)
{
    AUTO_QUERY struct query query =
        query_start(database, "UPDATE jobs SET verdict = ? WHERE number = ?");

    int status = job->metadata != NULL ? database_job_index(database, job->id, job->metadata) : 0;
    if (status < 0 || job->result == NULL || text_is_empty(job->result->verdict))
        return status;
    query_bind_text(&query, job->result->verdict);
    query_bind_integer(&query, job->number);
    return query_step(&query);
}

static int old_jobs_read(struct database *database, size_t count_max, struct arena *arena,
                         struct old_job **ret_jobs, size_t *ret_count)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT number, id, ticket, result FROM jobs"
                              " WHERE number <= (SELECT max(last_number) FROM job_backfill)"
                              " ORDER BY number DESC LIMIT ?");
    int rows;

    query_bind_integer(&query, (int64_t)count_max);
    while ((rows = query_step(&query)) > 0) {
        struct old_job job = {.number = query_integer(&query)};

        job.id = arena_string(arena, query_text(&query));
        job.metadata = message_unpack(arena, PB_JOB_METADATA, query_bytes(&query));
        job.result = message_unpack(arena, PB_RESULT, query_bytes(&query));
        ARENA_APPEND(arena, *ret_jobs, *ret_count, job);
    }
    return rows;
}

/* The condition keeps a slower broker from moving the position back. */
static int position_save(struct database *database, int64_t last_number)
{
    AUTO_QUERY struct query query =
        query_start(database, "UPDATE job_backfill SET last_number = ?1 WHERE last_number > ?1");

    query_bind_integer(&query, last_number);
    return query_step(&query);
}

int database_jobs_backfill(struct database *database, size_t count_max, bool *ret_is_done)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct old_job *jobs = NULL;
    size_t count = 0;

    int status = old_jobs_read(database, count_max, arena, &jobs, &count);
    for (size_t i = 0; status == 0 && i < count; i++)
        status = old_job_index(database, &jobs[i]);
    if (status < 0)
        return status;
    *ret_is_done = count == 0 || count < count_max;
    return position_save(database, *ret_is_done ? 0 : jobs[count - 1].number - 1);
}

int database_jobs_backfill_check(struct database *database, bool *ret_is_due)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT last_number FROM job_backfill WHERE last_number > 0");
    int rows = query_step(&query);

    *ret_is_due = rows > 0;
    return MIN(rows, 0);
}
