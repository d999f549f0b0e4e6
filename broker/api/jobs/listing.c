#include <sys/param.h>

#include "authz/config/settings.h"
#include "authz/policy/delegation.h"
#include "authz/policy/values.h"
#include "authz/providers/roles.h"
#include "base/text.h"
#include "broker/api/jobs/handlers.h"
#include "broker/rpc/call_job.h"
#include "broker/store/sql/engine.h"
#include "proto/model/result.h"

#define PAGE_USUAL 100
#define PAGE_MAX 1000
/* A page ends once it is larger than this. One job adds less than 10 KiB. */
#define PAGE_BYTES (900 * KIB)

struct listing {
    struct job_filter filter;
    size_t page_size;
    size_t page_bytes;
};

static void get_follow(struct call *call)
{
    call_answer(call, job_to_status(call->job, call->arena));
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
    listing->page_bytes += message_size(status);
    ARENA_APPEND(arena, response->jobs, response->n_jobs, status);
    return true;
}

static int page_read(struct database *database, struct call *call)
{
    struct listing *listing = call->state;

    call->response = pb_list_jobs_response_new(call->arena);
    listing->page_bytes = 0;
    return database_jobs_walk(database, &listing->filter, row_list, call);
}

void list_handle(struct call *call)
{
    static const char *const states[] = {STATE_AWAITING_APPROVAL, STATE_QUEUED, STATE_RUNNING,
                                         STATE_FINISHED, NULL};
    const PbListJobsRequest *request = call->request;
    struct error error;
    size_t chosen = 0;

    if (request->all_owners && !grant_covers_any_job(call->decision.grant)) {
        error_set(&error, ERROR_ACCESS_DENIED, ROUTE_JOBS_READ_ANY, "route", call->principal->role);
        call_deny(call, "routes", &error);
        return;
    }
    if (setting_choose("state", request->state, states, &chosen, &error) < 0) {
        call_refuse(call, &error);
        return;
    }

    struct listing *listing = call->state = arena_take(call->arena, sizeof(*listing));
    listing->page_size = request->page_size != 0 ? MIN(request->page_size, PAGE_MAX) : PAGE_USUAL;
    listing->filter = (struct job_filter){
        .owner = request->all_owners ? NULL : call_owner(call),
        .state = text_is_empty(request->state) ? NULL : request->state,
        .before_id = text_is_empty(request->page_token) ? NULL : request->page_token,
        .count_max = listing->page_size + 1,
    };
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
