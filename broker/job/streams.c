#include "broker/job/streams.h"

#include <sys/param.h>

/* A worker sends fewer bytes than this before it waits for them to be stored. */
#define UNSAVED_BYTES_MAX (8 * MIB)
#define DISCARDED_AT_ONCE_BYTES (256 * KIB)

uint64_t job_output_size(const struct job *job)
{
    uint64_t total = 0;

    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        total += job->sizes[stream];
    return total;
}

void job_output_reset(struct job *job)
{
    job_set_output_order(job, bytes_of(NULL, 0));
    if (TAKE(job->is_spooled, false))
        spool_remove(&job->core->spool, job->id, 0, OUTPUT_STREAM_COUNT);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        job->sizes[stream] = 0;
}

void job_output_expire(struct job *job)
{
    if (job->is_spooled)
        spool_remove(&job->core->spool, job->id, 0, OUTPUT_STREAM_COUNT);
    job->is_spooled = false;
    job->has_expired = true;
    memset(job->output, 0, sizeof(job->output));
}

int job_stream_explain(const struct job *job, int status, struct error *error)
{
    bool is_removed = job->has_expired || (status == -ENOENT && job->phase == PHASE_FINISHED);

    if (is_removed && operation_type_of(job->operation)->returns_contents)
        return error_set(error, ERROR_CONTENTS_NOT_KEPT, job->id);
    if (is_removed)
        return error_set(error, ERROR_OUTPUT_EXPIRED, job->id);
    return error_set(error, ERROR_OUTPUT_LOST, job->id, strerror(-status));
}

int job_stream_read(const struct job *job, enum stream stream, uint64_t offset, size_t size_max,
                    struct arena *arena, Bytes *ret_data)
{
    size_t size = offset < job->sizes[stream] ? MIN(job->sizes[stream] - offset, size_max) : 0;

    if (size == 0) {
        *ret_data = bytes_of("", 0);
        return 0;
    }
    if (job->is_spooled || stream >= OUTPUT_STREAM_COUNT)
        return spool_read(&job->core->spool, job->id, stream, offset, size, arena, ret_data);
    if (offset + size > job->output[stream].len)
        return -ENODATA;
    *ret_data = bytes_of(job->output[stream].data + offset, size);
    return 0;
}

uint64_t job_stream_start(const struct job *job, enum stream stream)
{
    uint64_t kept_max = job->metadata->log_bytes_max;

    if (kept_max == 0 || stream > STREAM_STDERR)
        return 0;
    return MAX(job->skipped[stream], job->sizes[stream] - MIN(job->sizes[stream], kept_max));
}

PbOffsets *job_dropped(const struct job *job, struct arena *arena)
{
    if (job_stream_start(job, STREAM_STDOUT) + job_stream_start(job, STREAM_STDERR) == 0)
        return NULL;

    PbOffsets *dropped = pb_offsets_new(arena);
    dropped->stdout = job_stream_start(job, STREAM_STDOUT);
    dropped->stderr = job_stream_start(job, STREAM_STDERR);
    return dropped;
}

/* A spool that is a cache must keep the bytes that have not been copied to the store yet. */
static void dropped_discard(const struct job *job, enum stream stream, uint64_t added_bytes)
{
    uint64_t lag_bytes = job->core->spool.is_cache ? UNSAVED_BYTES_MAX : 0;
    uint64_t end = MAX(job_stream_start(job, stream), lag_bytes) - lag_bytes;

    if (end % DISCARDED_AT_ONCE_BYTES < added_bytes && end >= DISCARDED_AT_ONCE_BYTES)
        spool_discard(&job->core->spool, job->id, stream, end);
}

int job_stream_append(struct job *job, enum stream stream, uint64_t offset, Bytes data)
{
    uint64_t size = job->sizes[stream];

    if (offset > size)
        return -ESPIPE;
    if (size - offset >= data.len)
        return 0;

    /* Streams may use half of the disk reserve. The other half lets the store go on writing
     * results. */
    if (!core_has_disk_room(job->core, core_bounds(job->core)->reserve_bytes / 2))
        return -ENOSPC;

    Bytes fresh = bytes_of(data.data + (size - offset), data.len - (size - offset));
    job->is_spooled |= stream < OUTPUT_STREAM_COUNT;
    int status = spool_write(&job->core->spool, job->id, stream, size, fresh);
    if (status < 0)
        return status;
    job->sizes[stream] += fresh.len;
    dropped_discard(job, stream, fresh.len);
    return 0;
}
