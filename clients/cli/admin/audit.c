/* This command shows the gate's decisions. */
#include <sys/param.h>

#include "base/log.h"
#include "base/text.h"
#include "clients/command/command.h"
#include "clients/command/period.h"
#include "clients/command/table.h"
#include "proto/options/options.h"

#define LIMIT_USUAL 50
#define SUMMARY_BYTES_SHOWN 50

struct audit_settings {
    char *principal;
    char *outcome;
    char *job_id;
    char *role;
    char *method;
    char *code;
    char *since;
    char *until;
    uint32_t limit;
};

static void row_add(struct table *table, const PbAuditRecord *record)
{
    struct arena *arena = table->arena;
    bool is_delegated = !text_is_empty(record->user);
    const char *outcome = text_is_empty(record->code)
                              ? record->outcome
                              : arena_format(arena, "%s (%s)", record->outcome, record->code);

    table_add(table, table_time(record->at, arena),
              is_delegated ? arena_format(arena, "%s/%s", record->principal, record->user)
                           : record->principal,
              is_delegated ? record->user_role : record->role, record->method,
              record->count > 1 ? arena_format(arena, "%s x%u", outcome, record->count) : outcome,
              record->rule, record->job_id,
              text_shorten(arena, record->summary, SUMMARY_BYTES_SHOWN));
}

static PbListAuditRequest *request_make(const struct audit_settings *settings, struct arena *arena)
{
    PbListAuditRequest *request = pb_list_audit_request_new(arena);

    request->principal = text_or_empty(settings->principal);
    request->outcome = text_or_empty(settings->outcome);
    request->job_id = text_or_empty(settings->job_id);
    request->role = text_or_empty(settings->role);
    request->method = text_or_empty(settings->method);
    request->code = text_or_empty(settings->code);
    request->since = period_resolve(settings->since, arena);
    request->until = period_resolve(settings->until, arena);
    return request;
}

static int audit_run(struct invocation *invocation)
{
    const struct audit_settings *settings = invocation->settings;
    PbListAuditRequest *request = request_make(settings, invocation->arena);
    struct table table = {.arena = invocation->arena};
    size_t left = settings->limit != 0 ? settings->limit : LIMIT_USUAL;

    table_add(&table, "TIME", "WHO", "ROLE", "CALL", "OUTCOME", "RULE", "JOB", "WHAT");
    do {
        AUTO_ARENA struct arena *arena = arena_new();
        PbListAuditResponse *page = NULL;

        request->page_size = (uint32_t)left;
        if (invocation_call(invocation, CALL_LIST_AUDIT, request, arena, &page) < 0)
            return -EREMOTEIO;
        for (size_t i = 0; i < page->n_records; i++) {
            if (invocation->json)
                json_print(page->records[i]);
            else
                row_add(&table, page->records[i]);
        }
        left -= MIN(left, page->n_records);
        request->page_token = arena_string(invocation->arena, page->next_page_token);
    } while (left > 0 && !text_is_empty(request->page_token));

    if (!invocation->json)
        table_print(&table);
    if (settings->limit == 0 && !text_is_empty(request->page_token))
        log_line("There may be older records. --limit shows more.");
    return EXIT_SUCCESS;
}

#define AT(member) offsetof(struct audit_settings, member)

static const struct option audit_options[] = {
    {"principal", 0, OPTION_TEXT, AT(principal), "NAME",
     "only this caller, or this delegated user"},
    {"outcome", 0, OPTION_TEXT, AT(outcome), "OUTCOME", "only what was allowed, or denied"},
    {"job", 0, OPTION_TEXT, AT(job_id), "ID", "only this job"},
    {"role", 0, OPTION_TEXT, AT(role), "ROLE", "only this role, of a caller or a delegated user"},
    {"call", 0, OPTION_TEXT, AT(method), "CALL", "only this call, such as Jobs/Submit"},
    {"code", 0, OPTION_TEXT, AT(code), "CODE", "only this refusal, such as quota.exceeded"},
    {"since", 0, OPTION_TEXT, AT(since), "TIME",
     "like 2h (ago), 2026-01-31 or 2026-01-31T09:30:00Z"},
    {"until", 0, OPTION_TEXT, AT(until), "TIME", "the same, for the end"},
    {"limit", 0, OPTION_COUNT, AT(limit), "N", "how many to show (50)"},
    {0},
};

const struct command audit_command = {
    .name = "audit",
    .summary = "show what the gate decided, and why",
    .details = "Lists the gate's decisions, newest first, each with the rule that made it.\n"
               "Needs the route audit:read.\n",
    .options = {audit_options},
    .settings_size = sizeof(struct audit_settings),
    .json_help = "print JSON Lines, with reasons and the policy's fingerprint too",
    .run = audit_run,
};
