/* Handles the calls that describe one job, search for jobs, and list the languages. */
#include <sys/param.h>

#include "authz/config/settings.h"
#include "authz/policy/values.h"
#include "authz/providers/roles.h"
#include "base/text.h"
#include "broker/api/jobs/handlers.h"
#include "broker/rpc/call_job.h"
#include "broker/rpc/filter.h"
#include "broker/store/tables/job_index.h"
#include "broker/store/tables/job_search.h"
#include "proto/model/result.h"

#define PAGE_USUAL 100
#define PAGE_MAX 1000
/* A page ends once it is larger than this. */
#define PAGE_BYTES (900 * KIB)

struct listing {
    struct job_filter filter;
    size_t page_size;
    size_t page_bytes;
};

static int command_read(struct database *database, struct call *call)
{
    PbJobStatus *job = call->response;
    Bytes packed = {0};

    int status = database_job_command(database, job->job_id, call->arena, &packed);
    if (packed.len > 0)
        job->command = message_unpack(call->arena, PB_JOB, packed);
    return status == -ENOENT ? 0 : status;
}

static void get_follow(struct call *call)
{
    call->response = job_to_status(call->job, call->arena);
    if (((const PbGetRequest *)call->request)->with_command)
        call_read_store(call, command_read, NULL);
    else
        call_answer(call, call->response);
}

void get_handle(struct call *call)
{
    call_find_job(call, ((const PbGetRequest *)call->request)->job_id, get_follow);
}

static bool row_list(void *context, const struct job_row *row)
{
    const struct call *call = context;
    struct listing *listing = call->state;
    PbListJobsResponse *response = call->response;
    struct arena *arena = call->arena;

    if (response->n_jobs == listing->page_size || listing->page_bytes > PAGE_BYTES) {
        response->next_page_token = response->jobs[response->n_jobs - 1]->job_id;
        return false;
    }
    AUTO(job_release) struct job *job = job_from_row(NULL, row);
    if (job == NULL)
        return true;
    if (job->result != NULL)
        job->result->n_files = 0;

    PbJobStatus *status = job_to_status(job, arena);
    status->state = arena_string(arena, row->state);
    status->worker_id = arena_string(arena, text_or_empty(row->worker_id));
    listing->page_bytes += message_size(status);
    ARENA_APPEND(arena, response->jobs, response->n_jobs, status);
    return true;
}

static int page_read(struct database *database, struct call *call)
{
    struct listing *listing = call->state;
    const struct job_filter *filter = &listing->filter;
    PbListJobsResponse *page = call->response = pb_list_jobs_response_new(call->arena);
    const char *last_id = NULL;
    bool is_incomplete = false;

    listing->page_bytes = 0;

    int status = database_jobs_search(database, filter, row_list, call, call->arena, &last_id);
    if (status == 0 && (filter->verdict != NULL || filter->hashes[0] != 0))
        status = database_jobs_backfill_check(database, &is_incomplete);
    if (text_is_empty(page->next_page_token))
        page->next_page_token = text_or_empty(last_id);
    page->incomplete = is_incomplete;
    return status;
}

/* Returns NULL for everyone. */
static const char *listed_owner(const struct call *call)
{
    const PbListJobsRequest *request = call->request;

    if (!text_is_empty(request->owner))
        return request->owner;
    return request->all_owners ? NULL : call_owner(call);
}

int list_prepare(struct call *call, struct error *error)
{
    if (((const PbListJobsRequest *)call->request)->all_owners ||
        !text_equal(listed_owner(call), call_owner(call)))
        call_require_route(call, ROUTE_JOBS_READ_ANY);
    return 0;
}

/* Identical reads share an audit record, so the record must say whose jobs were listed. */
const char *list_summarize(const struct call *call)
{
    const char *owner = listed_owner(call);

    if (owner == NULL)
        return "List --all-owners";
    return text_equal(owner, call_owner(call))
               ? ""
               : arena_format(call->arena, "List --owner %s", owner);
}

static int hashes_set(struct job_filter *filter, const PbListJobsRequest *request,
                      struct error *error)
{
    size_t count = 0;

    if (request->n_labels >= FILTER_HASHES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "labels", "4", "Search by fewer labels");
    if (!text_is_empty(request->id))
        filter->hashes[count++] = job_id_hash(request->id);
    for (size_t i = 0; i < request->n_labels; i++)
        filter->hashes[count++] =
            job_label_hash(request->labels[i]->key, request->labels[i]->value);
    return 0;
}

static int listing_init(struct listing *listing, const struct call *call, struct error *error)
{
    static const char *const states[] = {STATE_AWAITING_APPROVAL, STATE_QUEUED, STATE_RUNNING,
                                         STATE_FINISHED, NULL};
    static const char *const verdicts[] = {VERDICT_OK,
                                           VERDICT_FAILED,
                                           VERDICT_SIGNALED,
                                           VERDICT_WRONG_ANSWER,
                                           VERDICT_COMPILE_ERROR,
                                           VERDICT_WALL_LIMIT,
                                           VERDICT_CPU_LIMIT,
                                           VERDICT_MEMORY_LIMIT,
                                           VERDICT_TASK_LIMIT,
                                           VERDICT_DISK_LIMIT,
                                           VERDICT_OUTPUT_LIMIT,
                                           VERDICT_CANCELLED,
                                           VERDICT_DENIED,
                                           VERDICT_LOST,
                                           VERDICT_ERROR,
                                           NULL};
    const PbListJobsRequest *request = call->request;
    struct job_filter *filter = &listing->filter;
    size_t chosen = 0;

    listing->page_size = request->page_size != 0 ? MIN(request->page_size, PAGE_MAX) : PAGE_USUAL;
    *filter = (struct job_filter){
        .owner = listed_owner(call),
        .state = filter_text(request->state),
        .verdict = filter_text(request->verdict),
        .before_id = filter_text(request->page_token),
        .count_max = listing->page_size + 1,
    };
    if (setting_choose("state", request->state, states, &chosen, error) < 0 ||
        setting_choose("verdict", request->verdict, verdicts, &chosen, error) < 0 ||
        hashes_set(filter, request, error) < 0)
        return -EINVAL;
    return filter_period(request->since, request->until, &filter->since_ms, &filter->until_ms,
                         error);
}

void list_handle(struct call *call)
{
    struct listing *listing = call->state = arena_take(call->arena, sizeof(*listing));
    struct error error;

    if (listing_init(listing, call, &error) < 0)
        call_refuse(call, &error);
    else
        call_read_store(call, page_read, NULL);
}

void list_languages_handle(struct call *call)
{
    const struct policy *policy = call->core->authority.policy;
    PbListLanguagesResponse *response = pb_list_languages_response_new(call->arena);

    response->languages = policy->languages;
    response->n_languages = policy->language_count;
    call_answer(call, response);
}
