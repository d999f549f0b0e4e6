#include "broker/job/record.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "broker/core/retention.h"
#include "broker/job/contents.h"
#include "broker/job/streams.h"
#include "broker/store/sql/engine.h"
#include "broker/store/tables/images.h"
#include "broker/store/tables/shared.h"
#include "proto/model/result.h"

/* A copy of a job's state for one write. The store's thread reads this, and never the job. */
struct snapshot {
    struct arena *arena;
    struct job *job;
    const struct spool *spool;
    struct job_row row;
    bool flushes_spool;
    uint64_t sizes[STREAM_COUNT]; /* The sizes of the streams that are in the spool. */
    uint64_t starts[STREAM_COUNT];
    bool has_spare_chunks; /* The store holds the job's input, or the output of earlier attempts. */
    const char *next_owner_broker;
    const PbImage *stored_image;
    int (*work)(struct database *database, struct snapshot *snapshot);
    bool is_stale;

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
    snapshot->spool = &job->core->spool;
    snapshot->row = job_to_row(job, arena);
    for (enum stream stream = job->is_spooled ? 0 : OUTPUT_STREAM_COUNT; stream < STREAM_COUNT;
         stream++) {
        snapshot->sizes[stream] = job->sizes[stream];
        snapshot->starts[stream] = job_stream_start(job, stream);
    }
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

    bool has_gone = snapshot->is_stale || job->registry == NULL || job->term != snapshot->row.term;

    /* A write to a job that has already finished also changes no row. That does not mean that
     * another broker has taken the job. */
    snapshot->is_stale &= job->phase != PHASE_FINISHED;
    if (snapshot->is_stale || status == -ENOTCONN ||
        (status < 0 && snapshot->next_owner_broker != NULL))
        core_notify(job->core, EVENT_WRITE_IN_DOUBT, NULL);
    if (snapshot->on_updated != NULL)
        snapshot->on_updated(snapshot->context, snapshot->is_stale ? -ESTALE : status);
    if (snapshot->on_leased != NULL && !has_gone)
        snapshot->on_leased(job, snapshot->row.attempt, status, snapshot->row.payload);
    if (snapshot->on_finished != NULL && !has_gone) {
        if (status == 0 && job_has_input_files(job))
            spool_remove(snapshot->spool, job->id, OUTPUT_STREAM_COUNT, STREAM_COUNT);
        if (status == 0)
            retention_count_output(job->core->retention, snapshot->row.output_bytes);
        if (status == 0 && job->metadata->cancelled)
            contents_remove(job);
        snapshot->on_finished(job, status);
    }
    job_release(job);
    arena_free(snapshot->arena);
}

/* A stale write is reported to its own job only, and does not fail the shared transaction. */
static int snapshot_write(struct database *database, void *context)
{
    struct snapshot *snapshot = context;
    int status = snapshot->work(database, snapshot);

    snapshot->is_stale = status == -ESTALE;
    return snapshot->is_stale ? 0 : status;
}

static void snapshot_submit(struct snapshot *snapshot,
                            int (*work)(struct database *, struct snapshot *))
{
    struct job *job = snapshot->job;
    bool is_durable = !job->metadata->attached;

    snapshot->work = work;
    snapshot->flushes_spool &= is_durable || snapshot->spool->is_cache;
    store_submit(job->core->store,
                 &(struct store_operation){snapshot_write, on_written, snapshot, is_durable});
    core_notify(job->core, EVENT_JOB_WRITTEN, job->id);
}

static int spool_settle(struct database *database, struct snapshot *snapshot)
{
    if (!snapshot->flushes_spool)
        return 0;
    if (snapshot->spool->is_cache)
        return database_chunks_save(database, &snapshot->row, snapshot->spool, snapshot->starts,
                                    snapshot->sizes);
    return spool_flush(snapshot->spool, snapshot->row.id);
}

static int update_write(struct database *database, struct snapshot *snapshot)
{
    int status = spool_settle(database, snapshot);

    if (status == 0)
        status = database_job_update(database, &snapshot->row);
    if (status == 0 && snapshot->next_owner_broker != NULL)
        status = database_job_hand_over(database, &snapshot->row, snapshot->next_owner_broker);
    return status;
}

void record_update(struct job *job, void (*on_done)(void *context, int status), void *context)
{
    struct snapshot *snapshot = snapshot_take(job);

    snapshot->flushes_spool = job_has_input_files(job);
    snapshot->on_updated = on_done;
    snapshot->context = context;
    snapshot_submit(snapshot, update_write);
}

void record_input(struct job *job, bool has_closed, void (*on_done)(void *context, int status),
                  void *context)
{
    if (has_closed || (job->core->spool.is_cache && job->phase < PHASE_FINISHING))
        record_update(job, on_done, context);
    else
        on_done(context, 0);
}

void record_output(struct job *job, void (*on_done)(void *context, int status), void *context)
{
    if (!job->core->spool.is_cache || job->has_lost_output) {
        on_done(context, 0);
        return;
    }

    struct snapshot *snapshot = snapshot_take(job);
    snapshot->flushes_spool = true;
    snapshot->on_updated = on_done;
    snapshot->context = context;
    snapshot_submit(snapshot, spool_settle);
}

void record_hand_over(struct job *job, const char *owner_broker)
{
    struct snapshot *snapshot = snapshot_take(job);

    snapshot->flushes_spool = job_has_input_files(job);
    snapshot->next_owner_broker = arena_string(snapshot->arena, owner_broker);
    snapshot_submit(snapshot, update_write);
}

static int lease_write(struct database *database, struct snapshot *snapshot)
{
    return database_job_lease(database, &snapshot->row, snapshot->arena);
}

void record_lease(struct job *job, lease_written_fn *on_done)
{
    struct snapshot *snapshot = snapshot_take(job);

    snapshot->on_leased = on_done;
    snapshot_submit(snapshot, lease_write);
}

static uint64_t kept_bytes(const struct job *job, enum stream stream)
{
    return job->sizes[stream] - job_stream_start(job, stream);
}

void record_compose(struct job *job, PbResult *result)
{
    result->id = job->metadata->id;
    result->job_id = job->id;
    /* All protobuf-c maps from string to string have the same entry layout, so this cast is
     * safe. */
    result->labels = (PbResultLabelsEntry **)job->metadata->labels;
    result->n_labels = job->metadata->n_labels;
    result->attempts = job->attempt - job->metadata->unstarted_attempts;
    result->stdout_size = (uint32_t)kept_bytes(job, STREAM_STDOUT);
    result->stderr_size = (uint32_t)kept_bytes(job, STREAM_STDERR);
    result->dropped = job_dropped(job, job->arena);
    const struct grant *grant = job->leased_grant != NULL ? job->leased_grant : job->grant;
    if (grant != NULL)
        result->limits = (PbLimits *)&grant_parameters(grant)->limits;
    if (grant != NULL && job->attempt > 0)
        result->environment = (char *)grant_parameters(grant)->environment.name;
    if (result->usage == NULL)
        result->usage = pb_usage_new(job->arena);
    result->usage->queue_ms = (double)job->waited_us / 1000;

    /* Fetched bytes that the result does not list come from a fetch that was cut short, and are
     * ignored. */
    job->sizes[STREAM_FETCHED] = result_fetched_bytes(result);
    job->result = result;
}

static int result_write(struct database *database, struct snapshot *snapshot)
{
    int status = spool_settle(database, snapshot);

    if (status == 0)
        status = database_job_finish(database, &snapshot->row, clock_calendar_ms());
    if (status == 0 && snapshot->stored_image != NULL)
        status = database_image_save(database, snapshot->stored_image, clock_calendar_ms());
    if (status == 0 && snapshot->spool->is_cache && snapshot->has_spare_chunks)
        status = database_chunks_trim(database, &snapshot->row);
    return status;
}

void record_result(struct job *job, void (*on_done)(struct job *job, int status))
{
    struct snapshot *snapshot = snapshot_take(job);

    snapshot->row.result = message_pack(snapshot->arena, job->result);
    snapshot->row.is_spooled = job->is_spooled;
    snapshot->row.verdict = arena_string(snapshot->arena, job->result->verdict);
    if (text_equal(job->result->verdict, VERDICT_OK))
        snapshot->stored_image = message_copy(snapshot->arena, job->stored_image);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        snapshot->row.output[stream] = job->output[stream];
        snapshot->row.output_bytes += kept_bytes(job, stream);
    }
    if (job->metadata->command_bytes >= COUNTED_BYTES_MIN)
        snapshot->row.output_bytes += job->metadata->command_bytes;
    /* A sandbox's contents are always recorded as counted output, even if small. That is how the
     * store finds them when the sandbox stops. */
    if (snapshot->row.output_bytes > 0 && operation_type_of(job->operation)->returns_contents)
        snapshot->row.output_bytes = MAX(snapshot->row.output_bytes, COUNTED_BYTES_MIN);
    snapshot->flushes_spool = job->is_spooled;
    snapshot->has_spare_chunks = job_has_input_files(job) || job->attempt > 1;
    snapshot->sizes[STREAM_STDIN] = snapshot->sizes[STREAM_FILES] = 0;
    snapshot->on_finished = on_done;
    snapshot_submit(snapshot, result_write);
}
