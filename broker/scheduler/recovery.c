#include "broker/scheduler/recovery.h"

#include "broker/scheduler/attachment.h"
#include "broker/scheduler/leases.h"

struct loading {
    struct scheduler *scheduler;
    int status;
};

static bool job_load(void *context, const struct job_row *row)
{
    struct loading *loading = context;
    AUTO(job_release) struct job *job = job_from_row(loading->scheduler->core, row);

    if (job == NULL) {
        loading->status = -EIO;
        return false;
    }
    enum stream first = row->worker_id != NULL ? 0 : OUTPUT_STREAM_COUNT;
    for (enum stream stream = first; stream < STREAM_COUNT; stream++) {
        job->sizes[stream] = spool_size(&job->core->spool, job->id, stream);
        job->is_spooled |= stream < OUTPUT_STREAM_COUNT && job->sizes[stream] > 0;
    }
    lifecycle_add(loading->scheduler, job);
    return true;
}

int recovery_load(struct scheduler *scheduler, struct database *database)
{
    struct loading loading = {scheduler};
    int status = database_jobs_walk_unfinished(database, job_load, &loading);

    return status < 0 ? status : loading.status;
}

void recovery_resume(struct scheduler *scheduler)
{
    struct job *job;

    TAILQ_FOREACH (job, &scheduler->registry.all, registry_link) {
        lifecycle_resume(job);
        attachment_lose(job);
        if (job->worker != NULL)
            lease_renew(job->worker);
        if (job->worker != NULL && job->worker_is_embedded)
            lifecycle_interrupt(job, INTERRUPTION_LOST, "its worker ended with the broker");
    }
}
