#include "broker/job/contents.h"

#include "authz/policy/delegation.h"
#include "base/text.h"
#include "broker/job/streams.h"
#include "broker/store/store.h"
#include "proto/model/result.h"

struct removal {
    struct arena *arena;
    const struct spool *spool;
    struct job_row row; /* Names one job, or else has only an owner and a sandbox's id. */
    bool frees_key;

    /* The jobs that were found in the sandbox. */
    struct job **jobs;
    size_t job_count;
};

/* Whether the job's idempotency key may be freed. A call that failed keeps its key, so that
 * repeating it gives the same error. */
static bool job_can_run_again(const struct job *job)
{
    return job->metadata->needs->is_read_only && text_equal(job->result->verdict, VERDICT_OK);
}

static struct removal *removal_new(const struct core *core)
{
    struct arena *arena = arena_new();
    struct removal *removal = arena_take(arena, sizeof(*removal));

    *removal = (struct removal){arena, &core->spool};
    return removal;
}

/* If the write failed, the output is removed when the sandbox is next stopped. */
static void on_removed(void *context, int status)
{
    arena_free(((struct removal *)context)->arena);
}

static int row_clear(struct database *database, void *context)
{
    const struct removal *removal = context;

    return database_output_remove(database, removal->row.id, removal->frees_key);
}

void contents_remove(struct job *job)
{
    if (!operation_type_of(job->operation)->returns_contents ||
        (!job->is_spooled && job_output_size(job) == 0))
        return;

    struct removal *removal = removal_new(job->core);
    removal->row.id = arena_string(removal->arena, job->id);
    removal->frees_key = job_can_run_again(job);
    store_submit(job->core->store, &(struct store_operation){row_clear, on_removed, removal});
    job_output_expire(job);
}

static bool row_gather(void *context, const struct job_row *row)
{
    struct removal *removal = context;
    struct job *job = job_from_row(NULL, row);

    if (job != NULL && operation_type_of(job->operation)->returns_contents)
        ARENA_APPEND(removal->arena, removal->jobs, removal->job_count, job);
    else
        job_release(job);
    return true;
}

static int rows_clear(struct database *database, void *context)
{
    struct removal *removal = context;

    removal->jobs = NULL;
    removal->job_count = 0;

    int status = database_jobs_walk_output(database, &removal->row, row_gather, removal);
    for (size_t i = 0; i < removal->job_count; i++) {
        AUTO(job_release) struct job *job = removal->jobs[i];

        spool_remove(removal->spool, job->id, 0, OUTPUT_STREAM_COUNT);
        if (status == 0)
            status = database_output_remove(database, job->id, job_can_run_again(job));
    }
    return status;
}

void contents_remove_all(struct core *core, const char *owner, const char *sandbox_id)
{
    struct removal *removal = removal_new(core);

    removal->row.owner = arena_string(removal->arena, owner);
    removal->row.sandbox_id = arena_string(removal->arena, sandbox_id);
    store_submit(core->store, &(struct store_operation){rows_clear, on_removed, removal});
}
