/* This command lists jobs. */
#include <sys/param.h>

#include "base/log.h"
#include "base/text.h"
#include "clients/command/command.h"
#include "clients/command/table.h"
#include "proto/calls.h"
#include "proto/options/options.h"

#define LIMIT_USUAL 50
#define COMMAND_BYTES_MAX 60

struct listing_settings {
    char *status;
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

static int jobs_run(struct invocation *invocation)
{
    const struct listing_settings *settings = invocation->settings;
    PbListJobsRequest *request = pb_list_jobs_request_new(invocation->arena);
    struct table table = {.arena = invocation->arena};
    size_t left = settings->limit != 0 ? settings->limit : LIMIT_USUAL;

    request->state = text_or_empty(settings->status);
    request->all_owners = settings->all_owners;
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
        left -= MIN(left, page->n_jobs);
        request->page_token = arena_string(invocation->arena, page->next_page_token);
    } while (left > 0 && !text_is_empty(request->page_token));

    if (!invocation->json)
        table_print(&table);
    if (settings->limit == 0 && !text_is_empty(request->page_token))
        log_line("There are older jobs. --limit shows more.");
    return EXIT_SUCCESS;
}

static const struct option jobs_options[] = {
    {"status", 0, OPTION_TEXT, offsetof(struct listing_settings, status), "STATE",
     "only jobs that are awaiting_approval, queued, running or finished"},
    {"limit", 0, OPTION_COUNT, offsetof(struct listing_settings, limit), "N",
     "how many to show (50)"},
    {"all-owners", 0, OPTION_FLAG, offsetof(struct listing_settings, all_owners), NULL,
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
