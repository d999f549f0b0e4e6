#include "broker/jobs/recovery.h"

#include "base/text.h"
#include "broker/jobs/attachment.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/reauthorization.h"
#include "broker/jobs/registry.h"

struct loading {
    struct broker *broker;
    int status;
};

static bool job_load(void *context, const struct job_row *row)
{
    struct loading *loading = context;
    AUTO(job_release) struct job *job = job_from_row(loading->broker, row);

    if (job == NULL) {
        loading->status = -EIO;
        return false;
    }
    enum stream first = row->worker_id != NULL ? 0 : OUTPUT_STREAM_COUNT;
    for (enum stream stream = first; stream < STREAM_COUNT; stream++) {
        job->sizes[stream] = spool_size(&loading->broker->spool, job->id, stream);
        job->is_spooled |= stream < OUTPUT_STREAM_COUNT && job->sizes[stream] > 0;
    }
    registry_add(job);
    return true;
}

int recovery_load(struct broker *broker, struct database *database)
{
    struct loading loading = {.broker = broker};
    int status = database_jobs_walk_unfinished(database, job_load, &loading);

    return status < 0 ? status : loading.status;
}

/* It has no grant, so it cannot be dispatched before it has been reviewed. */
static void job_resume(struct job *job)
{
    bool was_running = !text_is_empty(job->worker_id);

    if (was_running)
        lifecycle_reattach(job);
    else
        lifecycle_admitted(job, bytes_of(NULL, 0));

    attachment_lose(job);
    if (was_running && job->worker_is_embedded)
        lifecycle_interrupt(job, INTERRUPTION_LOST, "its worker ended with the broker");
}

void recovery_resume(struct broker *broker)
{
    struct job *job;

    TAILQ_FOREACH (job, &broker->registry.all, registry_link)
        job_resume(job);
    reauthorize_all(broker->reauthorization);
}
