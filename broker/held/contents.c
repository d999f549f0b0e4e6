#include "broker/held/contents.h"

#include "authz/delegation.h"
#include "base/text.h"
#include "broker/store/store.h"
#include "proto/result.h"

struct removal {
    struct arena *arena;
    const struct spool *spool;
    struct job_row row; /* The job, or only the owner and the id of the sandbox. */
    bool frees_key;

    /* The jobs that were found in the sandbox. */
    struct job **jobs;
    size_t job_count;
};

static bool operation_streams(const char *operation)
{
    return text_equal(operation, OPERATION_COPY) || operation_is(operation, CALL_CONNECT);
}

bool contents_are_output(const PbJobMetadata *metadata)
{
    static const enum call_id reads[] = {CALL_READ_FILE, CALL_TAIL, CALL_GREP, CALL_GLOB,
                                         CALL_LIST_DIR};

    if (text_is_empty(metadata->operation))
        return false;
    for (size_t i = 0; i < COUNT_OF(reads); i++)
        if (operation_is(metadata->operation, reads[i]))
            return true;
    return operation_streams(metadata->operation);
}

bool contents_may_stream(const struct call *call)
{
    const char *operation = call->job->metadata->operation;

    return text_is_empty(operation) ||
           (operation_streams(operation) &&
            text_equal(call->job->owner, owner_of(call->principal, call->arena)));
}

/* A call that failed keeps its key, so that a repeat hears the same refusal. */
static bool job_can_run_again(const struct job *job)
{
    return job->metadata->needs->is_read_only && text_equal(job->result->verdict, VERDICT_OK);
}

static struct removal *removal_new(const struct broker *broker)
{
    struct arena *arena = arena_new();
    struct removal *removal = arena_take(arena, sizeof(*removal));

    *removal = (struct removal){arena, &broker->spool};
    return removal;
}

/* If the store could not be written, the row's output goes when the sandbox is next stopped. */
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
    if (!contents_are_output(job->metadata) || (!job->is_spooled && job_output_size(job) == 0))
        return;

    struct removal *removal = removal_new(job->broker);
    removal->row.id = arena_string(removal->arena, job->id);
    removal->frees_key = job_can_run_again(job);
    store_submit(job->broker->store, &(struct store_operation){row_clear, on_removed, removal});
    job_output_expire(job);
}

static bool row_gather(void *context, const struct job_row *row)
{
    struct removal *removal = context;
    struct job *job = job_from_row(NULL, row);

    if (job != NULL && contents_are_output(job->metadata))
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

void contents_remove_all(const struct sandbox_record *held)
{
    struct removal *removal = removal_new(held->broker);

    removal->row.owner = arena_string(removal->arena, held->owner);
    removal->row.sandbox_id = arena_string(removal->arena, held->id);
    store_submit(held->broker->store, &(struct store_operation){rows_clear, on_removed, removal});
}
