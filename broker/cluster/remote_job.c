/* A remote job is a job that another broker owns, or one that has finished, as the store last
 * showed it. Its streams are copied to this broker's spool, so calls read it like any other job. It
 * counts as finished only once all its output is here. */
#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/parts.h"
#include "broker/jobs/registry.h"
#include "broker/store/engine.h"
#include "proto/result.h"

/* How long copied output is kept for a caller who reads it a piece at a time. */
#define LINGER_MS 10000

/* One trip to the store for a job's row, and for more of its streams. */
struct fetch {
    struct arena *arena;
    struct cluster *cluster;
    const char *id;
    struct call *call; /* NULL if none waits for it. */
    void (*next)(struct call *call);

    /* What is here already. */
    struct job
        *known; /* A reference, which keeps the remote job and its files; NULL if it had none. */
    uint32_t attempt;
    uint64_t sizes[STREAM_COUNT];
    enum stream end;

    bool is_found;
    struct job_row row;
    struct chunk_row *chunks;
    size_t chunk_count;
};

static struct job *remote_job_find(const struct cluster *cluster, const char *id)
{
    return index_find(&cluster->remote_jobs_by_id, id);
}

struct job *remote_job_first(const struct cluster *cluster)
{
    return cluster != NULL ? TAILQ_FIRST(&cluster->remotes) : NULL;
}

void remote_job_retain(struct job *job)
{
    struct cluster *cluster = job->broker->cluster;

    job->remote = (struct remote_job){
        .is_one = true, .owner_broker = "", .revision = -1, .used_ms = clock_steady_ms()};
    index_add(&cluster->remote_jobs_by_id, job->id, job_retain(job));
    TAILQ_INSERT_TAIL(&cluster->remotes, job, registry_link);
}

static void remote_job_remove(struct cluster *cluster, struct job *job)
{
    index_remove(&cluster->remote_jobs_by_id, job->id);
    TAILQ_REMOVE(&cluster->remotes, job, registry_link);
    job->remote = (struct remote_job){0};
}

static void output_forget(struct job *job)
{
    if (job->is_spooled)
        spool_remove(&job->broker->spool, job->id, 0, OUTPUT_STREAM_COUNT);
    job->is_spooled = false;
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        job->sizes[stream] = 0;
}

static bool row_is_finished(const struct job_row *row)
{
    return text_equal(row->state, STATE_FINISHED);
}

/* All but its result. A job that waits after an attempt has no output. */
static void row_absorb(struct job *job, const struct job_row *row)
{
    AUTO_ARENA struct arena *arena = arena_new();
    bool has_output = row->worker_id != NULL || row_is_finished(row);
    PbJobMetadata *metadata = bytes_equal(message_pack(arena, job->metadata), row->metadata)
                                  ? NULL
                                  : message_unpack(job->arena, PB_JOB_METADATA, row->metadata);

    if (row->attempt != job->attempt || !has_output)
        output_forget(job);
    if (metadata != NULL)
        job->metadata = metadata;
    job->attempt = row->attempt;
    job->term = row->term;
    job->phase = has_output && row->attempt > 0 ? PHASE_RUNNING : PHASE_HELD;
    job->worker_is_embedded = row->worker_is_embedded;
    text_copy(job->worker_id, sizeof(job->worker_id), text_or_empty(row->worker_id));
    if (!text_equal(job->remote.owner_broker, row->owner_broker))
        job->remote.owner_broker = arena_string(job->arena, row->owner_broker);

    bool is_ours = !row_is_finished(row) && text_equal(row->owner_broker, job->broker->cluster->id);
    if (job->remote.is_arriving && !is_ours)
        ownership_outdate(job->broker->cluster, job->worker_id);
    job->remote.is_arriving &= is_ours;
}

/* Nothing that the row tells of is missing here. */
static void remote_job_settle(struct cluster *cluster, struct job *job, const struct job_row *row)
{
    job->remote.revision = row->revision;
    if (row_is_finished(row)) {
        if (!row->is_spooled)
            output_forget(job);
        job_adopt_result(job, row);
    } else if (job->remote.is_arriving) {
        remote_job_remove(cluster, job);
        ownership_assume(job);
        job_release(job);
    }
}

/* NULL if the row is damaged. */
static struct job *remote_job_obtain(struct cluster *cluster, const struct job_row *row)
{
    struct job_row bare = *row;

    if (remote_job_find(cluster, row->id) == NULL) {
        bare.state = STATE_QUEUED;

        AUTO(job_release) struct job *job = job_from_row(cluster->broker, &bare);
        if (job != NULL)
            remote_job_retain(job);
    }
    return remote_job_find(cluster, row->id);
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

static void on_fetched(void *context, int status);

static void fetch_start(struct cluster *cluster, const char *id, struct call *call,
                        void (*next)(struct call *call))
{
    struct arena *arena = arena_new();
    struct fetch *fetch = arena_take(arena, sizeof(*fetch));
    struct job *job = remote_job_find(cluster, id);

    /* Nothing is copied for a job that has no remote job yet, since the caller may not see it. */
    *fetch = (struct fetch){arena, cluster, arena_string(arena, id), call, next};
    if (job != NULL) {
        fetch->known = job_retain(job);
        fetch->attempt = job->attempt;
        fetch->end = job->remote.is_arriving ? STREAM_COUNT : OUTPUT_STREAM_COUNT;
        memcpy(fetch->sizes, job->sizes, sizeof(job->sizes));
        job->remote.is_fetching |= call == NULL;
    }
    store_submit(cluster->broker->store, &(struct store_operation){fetch_work, on_fetched, fetch});
}

/* 1 if the job has caught up with the row, 0 if there is more to fetch, or a negative errno. */
static int chunks_absorb(struct job *job, const struct fetch *fetch)
{
    bool is_whole = !fetch->row.is_spooled ||
                    fetch->end >= (job->remote.is_arriving ? STREAM_COUNT : OUTPUT_STREAM_COUNT);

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

/* As chunks_absorb. A job that has entered the registry meanwhile needs nothing from the store. */
static int fetch_apply(struct fetch *fetch, struct job *job)
{
    /* Our copy must not outlast the output in the store. */
    if (job->phase == PHASE_FINISHED && fetch->row.has_expired)
        job_output_expire(job);
    if (!job->remote.is_one || job->phase == PHASE_FINISHED)
        return 1;
    row_absorb(job, &fetch->row);

    int status = chunks_absorb(job, fetch);
    if (status == 1)
        remote_job_settle(fetch->cluster, job, &fetch->row);
    job_wake(job);
    return status;
}

static void call_conclude(struct fetch *fetch, struct job *job, int status)
{
    struct call *call = fetch->call;

    if (status < 0) {
        call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
    } else if (job == NULL || !call_may_see(call, job)) {
        call_fail(call, ERROR_JOB_NOT_FOUND, fetch->id);
    } else if (status == 0 && call->id != CALL_GET) {
        fetch_start(fetch->cluster, fetch->id, call, fetch->next);
    } else {
        /* The status of a finished job is all in its row. */
        bool is_in_row = status == 0 && row_is_finished(&fetch->row);

        call->job = is_in_row ? job_from_row(call->broker, &fetch->row) : job_retain(job);
        if (call->job == NULL)
            call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
        else if (!routing_takes_control(call))
            fetch->next(call);
    }
}

static void on_fetched(void *context, int status)
{
    struct fetch *fetch = context;
    AUTO_ARENA struct arena *arena = fetch->arena;
    struct cluster *cluster = fetch->cluster;
    struct job *found = registry_find(cluster->broker, fetch->id);

    if (found == NULL)
        found = status == 0 && fetch->is_found && fetch->call != NULL
                    ? remote_job_obtain(cluster, &fetch->row)
                    : remote_job_find(cluster, fetch->id);

    AUTO(job_release) struct job *job = found != NULL ? job_retain(found) : NULL;
    if (job != NULL && fetch->call == NULL)
        job->remote.is_fetching = false;
    if (status == 0 && job != NULL && fetch->is_found)
        status = fetch_apply(fetch, job);
    if (job != NULL)
        job->remote.used_ms = clock_steady_ms();

    if (fetch->call != NULL)
        call_conclude(fetch, fetch->is_found ? job : NULL, status);
    else if (status == 0 && job != NULL && fetch->is_found && !cluster->broker->is_closing)
        fetch_start(cluster, fetch->id, NULL, NULL);
    job_release(fetch->known);
    ownership_recheck(cluster);
}

void remote_job_resolve(struct call *call, const char *id, void (*next)(struct call *call))
{
    fetch_start(call->broker->cluster, id, call, next);
}

void remote_job_update(struct cluster *cluster, const struct job_row *row, bool is_arriving)
{
    struct job *found =
        is_arriving ? remote_job_obtain(cluster, row) : remote_job_find(cluster, row->id);

    if (found == NULL || found->phase == PHASE_FINISHED)
        return;

    AUTO(job_release) struct job *job = job_retain(found);
    job->remote.is_arriving |= is_arriving;
    row_absorb(job, row);
    if (!row->is_spooled)
        remote_job_settle(cluster, job, row);
    else if (!job->remote.is_fetching)
        fetch_start(cluster, job->id, NULL, NULL);
    if (is_arriving && job->remote.is_one)
        job->remote.revision = -1;
    job_wake(job);
}

static bool remote_job_is_needed(const struct job *job)
{
    if (job->references > 1 || job->remote.is_arriving || job->remote.is_fetching)
        return true;
    if (job->phase != PHASE_FINISHED && job->metadata->attached && job->attachment != 0)
        return true;
    return job->is_spooled && clock_steady_ms() < job->remote.used_ms + LINGER_MS;
}

struct watch_list remote_jobs_list(const struct cluster *cluster, struct arena *arena)
{
    struct watch_list list = {0};
    const struct job *job;

    TAILQ_FOREACH (job, &cluster->remotes, registry_link) {
        if (job->phase == PHASE_FINISHED || job->remote.is_fetching || !remote_job_is_needed(job))
            continue;
        string_list_add(&list.ids, arena, "%s", job->id);
        string_list_add(&list.revisions, arena, "%lld", (long long)job->remote.revision);
    }
    return list;
}

void remote_jobs_sweep(struct cluster *cluster, bool all)
{
    struct job *next;

    for (struct job *job = TAILQ_FIRST(&cluster->remotes); job != NULL; job = next) {
        next = TAILQ_NEXT(job, registry_link);
        if (!all && remote_job_is_needed(job))
            continue;
        if (job->is_spooled || job->sizes[STREAM_STDIN] + job->sizes[STREAM_FILES] > 0)
            spool_remove(&cluster->broker->spool, job->id, 0, STREAM_COUNT);
        remote_job_remove(cluster, job);
        job_release(job);
    }
}

void remote_job_abandon(struct job *job)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbForwardedCall *forwarded = pb_forwarded_call_new(arena);

    forwarded->content_case = PB_FORWARDED_CALL_CONTENT_FORSAKEN_ID;
    forwarded->forsaken_id = job->id;
    forwarded_call_send(job->broker->cluster, job->remote.owner_broker, forwarded);
}
