/* A remote job is a job that another broker owns, or one that has finished, as the store last
 * showed it. Its streams are copied to this broker's spool, so calls read it like any other job. It
 * counts as finished only once all its output is here. */
#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/private.h"
#include "broker/job/streams.h"
#include "broker/rpc/call_job.h"
#include "proto/model/result.h"

/* Copied output is kept this long, for a caller who reads it a piece at a time. */
#define LINGER_MS 10000

/* One read of a job's row, and of more of its streams. */
struct fetch {
    struct arena *arena;
    struct cluster *cluster;
    const char *id;
    struct call *call; /* NULL if no call waits for it. */
    void (*next)(struct call *call);

    /* This describes what has been copied already. The reference keeps the files in the spool. */
    struct job *known;
    uint32_t attempt;
    uint64_t sizes[STREAM_COUNT];
    enum stream end;

    bool is_found;
    struct job_row row;
    struct chunk_row *chunks;
    size_t chunk_count;
};

struct remote_job *remote_job_find(const struct cluster *cluster, const char *id)
{
    return index_find(&cluster->remote_jobs_by_id, id);
}

struct remote_job *remote_job_add(struct cluster *cluster, struct job *job)
{
    struct remote_job *remote = memory_new(sizeof(*remote));

    *remote =
        (struct remote_job){.job = job_retain(job), .revision = -1, .used_ms = clock_steady_ms()};
    job->owner_broker = "";
    index_add(&cluster->remote_jobs_by_id, job->id, remote);
    TAILQ_INSERT_TAIL(&cluster->remote_jobs, remote, link);
    return remote;
}

static void remote_job_remove(struct cluster *cluster, struct remote_job *remote)
{
    index_remove(&cluster->remote_jobs_by_id, remote->job->id);
    TAILQ_REMOVE(&cluster->remote_jobs, remote, link);
    job_release(remote->job);
    free(remote);
}

static bool row_is_finished(const struct job_row *row)
{
    return text_equal(row->state, STATE_FINISHED);
}

/* Copies everything but the result. A job that waits again after an attempt has no output. */
static void row_apply(struct cluster *cluster, struct remote_job *remote, const struct job_row *row)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct job *job = remote->job;
    bool has_output = row->worker_id != NULL || row_is_finished(row);
    PbJobMetadata *metadata = bytes_equal(message_pack(arena, job->metadata), row->metadata)
                                  ? NULL
                                  : message_unpack(job->arena, PB_JOB_METADATA, row->metadata);

    if (row->attempt != job->attempt || !has_output)
        job_output_reset(job);
    if (has_output)
        job_set_output_order(job, row->output_order);
    if (metadata != NULL)
        job->metadata = metadata;
    job->attempt = row->attempt;
    job->term = row->term;
    job_set_phase(job, has_output && row->attempt > 0 ? PHASE_RUNNING : PHASE_BLOCKED);
    job->worker_is_embedded = row->worker_is_embedded;
    text_copy(job->worker_id, sizeof(job->worker_id), text_or_empty(row->worker_id));
    if (!text_equal(job->owner_broker, row->owner_broker))
        job->owner_broker = arena_string(job->arena, row->owner_broker);

    bool is_ours = !row_is_finished(row) && text_equal(row->owner_broker, cluster->id);
    if (remote->is_arriving && !is_ours)
        registrations_invalidate(cluster, job->worker_id);
    remote->is_arriving &= is_ours;
}

/* Call this once all the row's streams have been copied. An arriving job stops being remote, so the
 * caller must hold its own reference to the job. */
static void row_conclude(struct cluster *cluster, struct remote_job *remote,
                         const struct job_row *row)
{
    struct job *job = remote->job;

    remote->revision = row->revision;
    if (row_is_finished(row)) {
        if (!row->is_spooled)
            job_output_reset(job);
        job_adopt_result(job, row);
    } else if (remote->is_arriving) {
        remote_job_remove(cluster, remote);
        ownership_assume(cluster, job);
    }
}

/* Returns NULL if the row is damaged. */
static struct remote_job *remote_job_obtain(struct cluster *cluster, const struct job_row *row)
{
    struct remote_job *remote = remote_job_find(cluster, row->id);
    struct job_row unfinished = *row;

    if (remote != NULL)
        return remote;
    unfinished.state = STATE_QUEUED;

    AUTO(job_release) struct job *job = job_from_row(cluster->core, &unfinished);
    return job != NULL ? remote_job_add(cluster, job) : NULL;
}

static int fetch_work(struct database *database, void *context)
{
    struct fetch *fetch = context;
    struct job_row *row = &fetch->row;

    int status = database_job_load(database, fetch->id, fetch->arena, row);
    fetch->is_found = status == 0;
    fetch->chunks = NULL;
    fetch->chunk_count = 0;
    if (status < 0 || !row->is_spooled)
        return status == -ENOENT ? 0 : status;

    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        if (row->worker_id == NULL && !row_is_finished(row))
            fetch->sizes[stream] = INT32_MAX;
        else if (row->attempt != fetch->attempt)
            fetch->sizes[stream] = 0;
    }
    return database_chunks_load(database, row, fetch->sizes, fetch->end, fetch->arena,
                                &fetch->chunks, &fetch->chunk_count);
}

/* An arriving job needs its input too. */
static enum stream streams_end(const struct remote_job *remote)
{
    return remote->is_arriving ? STREAM_COUNT : OUTPUT_STREAM_COUNT;
}

static void on_fetched(void *context, int status);

static void fetch_start(struct cluster *cluster, const char *id, struct call *call,
                        void (*next)(struct call *call))
{
    struct arena *arena = arena_new();
    struct fetch *fetch = arena_take(arena, sizeof(*fetch));
    struct remote_job *remote = remote_job_find(cluster, id);

    /* The first fetch of a job copies no streams, because the caller may have no right to them. */
    *fetch = (struct fetch){arena, cluster, arena_string(arena, id), call, next};
    if (remote != NULL) {
        fetch->known = job_retain(remote->job);
        fetch->attempt = remote->job->attempt;
        fetch->end = streams_end(remote);
        memcpy(fetch->sizes, remote->job->sizes, sizeof(fetch->sizes));
        remote->is_fetching |= call == NULL;
    }
    store_submit(cluster->core->store, &(struct store_operation){fetch_work, on_fetched, fetch});
}

/* Returns 1 if the job has caught up with the row, 0 if there is more to fetch, or a negative
 * errno. */
static int chunks_apply(const struct remote_job *remote, const struct fetch *fetch)
{
    struct job *job = remote->job;
    bool is_whole = !fetch->row.is_spooled || fetch->end >= streams_end(remote);

    for (size_t i = 0; i < fetch->chunk_count; i++) {
        const struct chunk_row *chunk = &fetch->chunks[i];

        if (job->metadata->log_bytes_max != 0 && chunk->stream <= STREAM_STDERR &&
            chunk->offset > job->sizes[chunk->stream])
            job->sizes[chunk->stream] = job->skipped[chunk->stream] = chunk->offset;

        int status = job_stream_append(job, chunk->stream, chunk->offset, chunk->data);
        if (status < 0 && status != -ESPIPE)
            return status;
        is_whole &= status == 0 && chunk->data.len <= LOADED_BYTES_MAX - CHUNK_BYTES_MAX;
    }
    return is_whole;
}

/* Returns the same as chunks_apply. `remote` is NULL if the job has entered the registry. */
static int fetch_apply(struct fetch *fetch, struct job *job, struct remote_job *remote)
{
    /* Our copy must not outlast the output in the store. */
    if (job->phase == PHASE_FINISHED && fetch->row.has_expired)
        job_output_expire(job);
    if (remote == NULL || job->phase == PHASE_FINISHED)
        return 1;
    row_apply(fetch->cluster, remote, &fetch->row);

    int status = chunks_apply(remote, fetch);
    if (status == 1)
        row_conclude(fetch->cluster, remote, &fetch->row);
    job_wake(job);
    return status;
}

static void call_conclude(struct fetch *fetch, struct job *job, int status)
{
    struct call *call = fetch->call;
    bool is_behind = status == 0 && job != NULL && call_may_see(call, job);

    if (is_behind && !call->method->needs_no_output) {
        fetch_start(fetch->cluster, fetch->id, call, fetch->next);
        return;
    }
    if (is_behind && row_is_finished(&fetch->row))
        call->job = job_from_row(call->core, &fetch->row);
    else if (job != NULL)
        call->job = job_retain(job);

    if (status < 0 || (job != NULL && call->job == NULL))
        call_fail_store(call);
    else
        call_enter_job(call, fetch->id, fetch->next);
}

static void on_fetched(void *context, int status)
{
    struct fetch *fetch = context;
    AUTO_ARENA struct arena *arena = fetch->arena;
    struct cluster *cluster = fetch->cluster;
    bool has_row = status == 0 && fetch->is_found;
    struct job *found = registry_find(&cluster->scheduler->registry, fetch->id);
    struct remote_job *remote = NULL;

    if (found == NULL)
        remote = has_row && fetch->call != NULL ? remote_job_obtain(cluster, &fetch->row)
                                                : remote_job_find(cluster, fetch->id);
    if (remote != NULL) {
        found = remote->job;
        remote->used_ms = clock_steady_ms();
        remote->is_fetching &= fetch->call != NULL;
    }

    AUTO(job_release) struct job *job = has_row && found != NULL ? job_retain(found) : NULL;
    if (job != NULL)
        status = fetch_apply(fetch, job, remote);
    if (fetch->call != NULL)
        call_conclude(fetch, job, status);
    else if (status == 0 && job != NULL && !cluster->core->is_closing)
        fetch_start(cluster, fetch->id, NULL, NULL);
    job_release(fetch->known);
    registrations_resume(cluster);
}

void remote_job_find_for_call(struct call *call, const char *id, void (*next)(struct call *call))
{
    fetch_start(cluster_of(call), id, call, next);
}

void remote_job_update(struct cluster *cluster, const struct job_row *row, bool is_arriving)
{
    struct remote_job *remote =
        is_arriving ? remote_job_obtain(cluster, row) : remote_job_find(cluster, row->id);

    if (remote == NULL || remote->job->phase == PHASE_FINISHED)
        return;

    AUTO(job_release) struct job *job = job_retain(remote->job);
    remote->is_arriving |= is_arriving;
    row_apply(cluster, remote, row);
    if (!row->is_spooled)
        row_conclude(cluster, remote, row);
    else if (!remote->is_fetching)
        fetch_start(cluster, job->id, NULL, NULL);
    if (is_arriving && (remote = remote_job_find(cluster, job->id)) != NULL)
        remote->revision = -1;
    job_wake(job);
}

static bool remote_job_is_needed(const struct remote_job *remote)
{
    const struct job *job = remote->job;

    if (job->references > 1 || remote->is_arriving || remote->is_fetching)
        return true;
    if (job->phase != PHASE_FINISHED && job->metadata->attached && job->attachment != 0)
        return true;
    return job->is_spooled && clock_steady_ms() < remote->used_ms + LINGER_MS;
}

struct watch_list remote_jobs_list(const struct cluster *cluster, struct arena *arena)
{
    struct watch_list list = {0};
    const struct remote_job *remote;

    TAILQ_FOREACH (remote, &cluster->remote_jobs, link) {
        if (remote->job->phase == PHASE_FINISHED || remote->is_fetching ||
            !remote_job_is_needed(remote))
            continue;
        string_list_add(&list.ids, arena, "%s", remote->job->id);
        string_list_add(&list.revisions, arena, "%lld", (long long)remote->revision);
    }
    return list;
}

void remote_jobs_sweep(struct cluster *cluster, bool all)
{
    struct remote_job *next;

    for (struct remote_job *remote = TAILQ_FIRST(&cluster->remote_jobs); remote != NULL;
         remote = next) {
        const struct job *job = remote->job;

        next = TAILQ_NEXT(remote, link);
        if (!all && remote_job_is_needed(remote))
            continue;
        if (job->is_spooled || job->sizes[STREAM_STDIN] + job->sizes[STREAM_FILES] > 0)
            spool_remove(&cluster->core->spool, job->id, 0, STREAM_COUNT);
        remote_job_remove(cluster, remote);
    }
}
