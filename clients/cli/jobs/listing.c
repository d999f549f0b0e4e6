/* This command lists jobs. */
#include <sys/param.h>

#include "base/log.h"
#include "base/text.h"
#include "clients/cli/jobs/job_options.h"
#include "clients/command/command.h"
#include "clients/command/period.h"
#include "clients/command/table.h"
#include "proto/calls.h"
#include "proto/options/options.h"

#define LIMIT_USUAL 50
#define COMMAND_BYTES_MAX 60

struct listing_settings {
    char *status;
    char *verdict;
    char *owner;
    char *id;
    struct string_list labels;
    char *since;
    char *until;
    uint32_t limit;
    bool all_owners;
};

static void row_add(struct table *table, const PbJobStatus *job)
{
    struct arena *arena = table->arena;
    const PbResult *result = job->result;
    const char *state = result != NULL ? result->verdict : job->state;

    if (result != NULL && result->ending_case == PB_RESULT_ENDING_EXIT_CODE &&
        result->exit_code != 0)
        state = arena_format(arena, "%s (%d)", state, result->exit_code);
    table_add(table, job->job_id, state, job->owner, table_time(job->created_at, arena),
              text_shorten(arena, job->summary, COMMAND_BYTES_MAX));
}

static int request_fill(struct invocation *invocation, PbListJobsRequest *request)
{
    const struct listing_settings *settings = invocation->settings;

    request->state = text_or_empty(settings->status);
    request->verdict = text_or_empty(settings->verdict);
    request->owner = text_or_empty(settings->owner);
    request->id = text_or_empty(settings->id);
    request->since = period_resolve(settings->since, invocation->arena);
    request->until = period_resolve(settings->until, invocation->arena);
    request->all_owners = settings->all_owners;
    return job_options_put_labels(invocation, &settings->labels, request);
}

static int jobs_run(struct invocation *invocation)
{
    const struct listing_settings *settings = invocation->settings;
    PbListJobsRequest *request = pb_list_jobs_request_new(invocation->arena);
    struct table table = {.arena = invocation->arena};
    size_t left = settings->limit != 0 ? settings->limit : LIMIT_USUAL;
    bool is_incomplete = false;

    if (request_fill(invocation, request) < 0)
        return -EINVAL;
    table_add(&table, "JOB", "STATUS", "OWNER", "CREATED", "COMMAND");
    do {
        AUTO_ARENA struct arena *arena = arena_new();
        PbListJobsResponse *page = NULL;

        request->page_size = (uint32_t)left;
        if (invocation_call(invocation, CALL_LIST, request, arena, &page) < 0)
            return -EREMOTEIO;
        for (size_t i = 0; i < page->n_jobs; i++) {
            if (invocation->json)
                json_print(page->jobs[i]);
            else
                row_add(&table, page->jobs[i]);
        }
        is_incomplete |= page->incomplete;
        left -= MIN(left, page->n_jobs);
        request->page_token = arena_string(invocation->arena, page->next_page_token);
    } while (left > 0 && !text_is_empty(request->page_token));

    if (!invocation->json)
        table_print(&table);
    if (settings->limit == 0 && !text_is_empty(request->page_token))
        log_line("There are older jobs. --limit shows more.");
    if (is_incomplete)
        log_line("Jobs from before the upgrade are still being indexed, so some may be missing.");
    return EXIT_SUCCESS;
}

#define AT(member) offsetof(struct listing_settings, member)

static const struct option jobs_options[] = {
    {"status", 0, OPTION_TEXT, AT(status), "STATE",
     "only jobs that are awaiting_approval, queued, running or finished"},
    {"verdict", 0, OPTION_TEXT, AT(verdict), "VERDICT", "only jobs that ended so, such as failed"},
    {"label", 0, OPTION_LIST, AT(labels), "NAME=VALUE", "only jobs with this label; up to 4"},
    {"id", 0, OPTION_TEXT, AT(id), "ID", "only jobs with this id of their caller's, as in a batch"},
    {"since", 0, OPTION_TEXT, AT(since), "TIME",
     "like 2h (ago), 2026-01-31 or 2026-01-31T09:30:00Z"},
    {"until", 0, OPTION_TEXT, AT(until), "TIME", "the same, for the end"},
    {"limit", 0, OPTION_COUNT, AT(limit), "N", "how many to show (50)"},
    {"owner", 0, OPTION_TEXT, AT(owner), "NAME",
     "this caller's jobs; needs the route jobs:read_any"},
    {"all-owners", 0, OPTION_FLAG, AT(all_owners), NULL,
     "everyone's jobs; needs the route jobs:read_any"},
    {0},
};

const struct command jobs_command = {
    .name = "jobs",
    .summary = "list your jobs",
    .details = "Lists your jobs, newest first.\n",
    .options = {jobs_options},
    .settings_size = sizeof(struct listing_settings),
    .json_help = "print JSON Lines",
    .run = jobs_run,
};
