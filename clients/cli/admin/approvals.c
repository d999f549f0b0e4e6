/* With these commands, a second person approves or rejects a job. */
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "clients/command/command.h"
#include "clients/command/table.h"
#include "clients/core/connection.h"
#include "proto/codec/json.h"
#include "proto/message.h"
#include "proto/options/options.h"

#define SHOWN_BYTES_MAX (80 * MIB)

static int list_run(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    PbListApprovalsRequest *request = pb_list_approvals_request_new(arena);
    PbListApprovalsResponse *page = NULL;
    struct table table = {.arena = arena};

    table_add(&table, "JOB", "REQUESTER", "PROFILE", "EXPIRES", "COMMAND");
    do {
        if (invocation_call(invocation, CALL_LIST_APPROVALS, request, arena, &page) < 0)
            return -EREMOTEIO;
        for (size_t i = 0; i < page->n_approvals; i++) {
            const PbApproval *approval = page->approvals[i];

            if (invocation->json)
                json_print(approval);
            else
                table_add(&table, approval->job_id, approval->requester, approval->profile,
                          table_time(approval->expires_at, arena), approval->summary);
        }
        request->page_token = page->next_page_token;
    } while (!text_is_empty(request->page_token));

    if (!invocation->json)
        table_print(&table);
    return EXIT_SUCCESS;
}

const struct command approval_list_command = {
    .name = "approval list",
    .summary = "list the jobs that wait for approval",
    .details =
        "Lists the jobs that wait for approval, oldest first. Needs the route approvals:decide.\n",
    .json_help = "print JSON Lines",
    .run = list_run,
};

/* Prints a value with everything but ASCII escaped, so that the requester cannot hide anything from
 * the approver. */
static void value_print(const char *lead, const json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);

    printf("%s%s\n", lead, text);
}

static void text_print(const char *key, const char *text)
{
    printf("%s:\n", key);
    while (*text != '\0') {
        size_t length = strcspn(text, "\n");
        AUTO_JSON json_t *line = json_stringn(text, length);

        value_print("    ", line);
        text += length + (text[length] == '\n');
    }
}

static bool value_is_empty(const json_t *value)
{
    return json_string_length(value) + json_array_size(value) + json_object_size(value) == 0 &&
           json_number_value(value) == 0 && !json_is_true(value);
}

/* Shows content as text if it is valid UTF-8, because base64 would hide a script from the
 * approver. */
static void content_reveal(Bytes *bytes, char **text, struct arena *arena)
{
    if (bytes->len == 0 || !text_is_valid(bytes->data, bytes->len))
        return;
    *text = arena_copy(arena, bytes->data, bytes->len);
    bytes->len = 0;
}

static void job_reveal(PbJob *job, struct arena *arena)
{
    content_reveal(&job->stdin_bytes, &job->stdin, arena);
    for (size_t i = 0; i < job->n_files; i++)
        content_reveal(&job->files[i]->content_bytes, &job->files[i]->content, arena);
    if (job->limits != NULL && message_size(job->limits) == 0)
        job->limits = NULL;
}

static void fields_print(json_t *object, struct arena *arena)
{
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);

        if (text_equal(key, "job"))
            fields_print(value, arena);
        else if (json_is_string(value) && strchr(json_string_value(value), '\n') != NULL)
            text_print(key, json_string_value(value));
        else if (!value_is_empty(value) && !text_equal(key, "summary"))
            value_print(arena_format(arena, "%s: ", key), value);
    }
}

static int show_run(struct invocation *invocation)
{
    PbGetApprovalRequest *request = pb_get_approval_request_new(invocation->arena);
    PbApproval *approval = NULL;

    request->job_id = invocation->operands.items[0];
    request->max_bytes = SHOWN_BYTES_MAX;
    if (invocation_call(invocation, CALL_GET_APPROVAL, request, invocation->arena, &approval) < 0)
        return -EREMOTEIO;

    if (approval->job != NULL && !invocation->json)
        job_reveal(approval->job, invocation->arena);

    AUTO_JSON json_t *tree = json_from_message(approval);
    if (invocation->json)
        json_print(approval);
    else
        fields_print(tree, invocation->arena);
    return EXIT_SUCCESS;
}

const struct command approval_show_command = {
    .name = "approval show",
    .summary = "show all that a waiting job would run",
    .usage = "ID",
    .details =
        "Shows the whole request, with its input, files and variables. That is what an approval\n"
        "is for: nothing can be added later. Needs the route approvals:decide.\n",
    .operands_min = 1,
    .operands_max = 1,
    .json_help = "print JSON",
    .run = show_run,
};

struct rejection_settings {
    char *reason;
};

static int decide(struct invocation *invocation, enum call_id id, const char *reason)
{
    PbDecideApprovalRequest *request = pb_decide_approval_request_new(invocation->arena);
    PbApproval *approval = NULL;

    request->job_id = invocation->operands.items[0];
    request->reason = text_or_empty(reason);
    request->idempotency_key = connection_random_key(invocation->arena);
    if (invocation_call(invocation, id, request, invocation->arena, &approval) < 0)
        return -EREMOTEIO;
    log_line("The request of %s was %s.", approval->requester, approval->state);
    return EXIT_SUCCESS;
}

static int grant_run(struct invocation *invocation)
{
    return decide(invocation, CALL_GRANT_APPROVAL, NULL);
}

const struct command approval_grant_command = {
    .name = "approval grant",
    .summary = "let a waiting job run, once",
    .usage = "ID",
    .details =
        "Lets the job run once. You cannot approve your own. Needs the route approvals:decide.\n",
    .operands_min = 1,
    .operands_max = 1,
    .run = grant_run,
};

static int reject_run(struct invocation *invocation)
{
    return decide(invocation, CALL_REJECT_APPROVAL,
                  ((struct rejection_settings *)invocation->settings)->reason);
}

static const struct option reject_options[] = {
    {"reason", 0, OPTION_TEXT, offsetof(struct rejection_settings, reason), "TEXT",
     "what the requester is told"},
    {0},
};

const struct command approval_reject_command = {
    .name = "approval reject",
    .summary = "refuse a waiting job",
    .usage = "ID",
    .details = "Ends the job with the verdict \"denied\". Needs the route approvals:decide.\n",
    .options = {reject_options},
    .settings_size = sizeof(struct rejection_settings),
    .operands_min = 1,
    .operands_max = 1,
    .run = reject_run,
};
