#include "broker/jobs/record.h"

#include "base/clock.h"
#include "proto/result.h"

/* A snapshot of a job, which is all that the store's thread may look at. */
struct snapshot {
    struct arena *arena;
    struct job *job;
    const struct spool *spool;
    struct job_row row;
    bool flushes_spool;

    void (*on_updated)(void *context, int status);
    void *context;
    lease_written_fn *on_leased;
    void (*on_finished)(struct job *job, int status);
};

static struct snapshot *snapshot_take(struct job *job)
{
    struct arena *arena = arena_new();
    struct snapshot *snapshot = arena_take(arena, sizeof(*snapshot));

    snapshot->arena = arena;
    snapshot->job = job_retain(job);
    snapshot->spool = &job->broker->spool;
    snapshot->row = job_to_row(job, arena);
    return snapshot;
}

static bool job_has_input_files(const struct job *job)
{
    return job->sizes[STREAM_STDIN] + job->sizes[STREAM_FILES] > 0;
}

static void on_written(void *context, int status)
{
    struct snapshot *snapshot = context;
    struct job *job = snapshot->job;

    if (snapshot->on_updated != NULL)
        snapshot->on_updated(snapshot->context, status);
    if (snapshot->on_leased != NULL)
        snapshot->on_leased(job, snapshot->row.attempt, status, snapshot->row.payload);
    if (snapshot->on_finished != NULL && status == 0 && job_has_input_files(job))
        spool_remove(snapshot->spool, job->id, OUTPUT_STREAM_COUNT, STREAM_COUNT);
    if (snapshot->on_finished != NULL)
        snapshot->on_finished(job, status);
    job_release(job);
    arena_free(snapshot->arena);
}

static void snapshot_submit(struct snapshot *snapshot, int (*work)(struct database *, void *))
{
    struct job *job = snapshot->job;
    bool is_durable = !job->ticket->attached;

    snapshot->flushes_spool &= is_durable;
    store_submit(job->broker->store, &(struct errand){work, on_written, snapshot, is_durable});
}

static int spool_settle(const struct snapshot *snapshot)
{
    return snapshot->flushes_spool ? spool_flush(snapshot->spool, snapshot->row.id) : 0;
}

static int update_write(struct database *database, void *context)
{
    const struct snapshot *snapshot = context;
    int status = spool_settle(snapshot);

    return status < 0 ? status : database_job_update(database, &snapshot->row);
}

void record_update(struct job *job, void (*on_done)(void *context, int status), void *context)
{
    struct snapshot *snapshot = snapshot_take(job);

    snapshot->flushes_spool = job_has_input_files(job);
    snapshot->on_updated = on_done;
    snapshot->context = context;
    snapshot_submit(snapshot, update_write);
}

static int lease_write(struct database *database, void *context)
{
    struct snapshot *snapshot = context;
    int status = database_job_update(database, &snapshot->row);

    if (status < 0)
        return status;
    return database_job_payload(database, snapshot->row.id, snapshot->arena,
                                &snapshot->row.payload);
}

void record_lease(struct job *job, lease_written_fn *on_done)
{
    struct snapshot *snapshot = snapshot_take(job);

    snapshot->on_leased = on_done;
    snapshot_submit(snapshot, lease_write);
}

void record_compose(struct job *job, PbResult *result)
{
    result->id = job->ticket->id;
    result->job_id = job->id;
    /* The entries of all maps from text to text have one layout. */
    result->labels = (PbResultLabelsEntry **)job->ticket->labels;
    result->n_labels = job->ticket->n_labels;
    result->attempts = job->attempt;
    result->stdout_size = (uint32_t)job->sizes[STREAM_STDOUT];
    result->stderr_size = (uint32_t)job->sizes[STREAM_STDERR];
    const struct grant *grant = job->leased_grant != NULL ? job->leased_grant : job->grant;
    if (grant != NULL)
        result->limits = (PbLimits *)&grant_terms(grant)->limits;
    if (grant != NULL && job->attempt > 0)
        result->environment = (char *)grant_terms(grant)->environment.name;
    if (result->usage == NULL)
        result->usage = pb_usage_new(job->arena);
    result->usage->queue_ms = (double)job->waited_us / 1000;

    /* Contents that the result does not list belong to a fetch that was cut short. */
    job->sizes[STREAM_FETCHED] = files_chunked_bytes(result->files, result->n_files);
    job->result = result;
}

static int result_write(struct database *database, void *context)
{
    const struct snapshot *snapshot = context;
    int status = spool_settle(snapshot);

    return status < 0 ? status : database_job_finish(database, &snapshot->row, clock_calendar_ms());
}

void record_result(struct job *job, void (*on_done)(struct job *job, int status))
{
    struct snapshot *snapshot = snapshot_take(job);

    snapshot->row.result = message_pack(snapshot->arena, job->result);
    snapshot->row.is_spooled = job->is_spooled;
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        snapshot->row.output[stream] = job->output[stream];
    snapshot->flushes_spool = job->is_spooled;
    snapshot->on_finished = on_done;
    snapshot_submit(snapshot, result_write);
}
