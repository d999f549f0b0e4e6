#include "clients/chat/bridge/work.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "clients/chat/bridge/execution.h"
#include "clients/chat/bridge/reply.h"
#include "proto/model/result.h"

#define VENDOR_RETRIES_MAX 5
#define UPLOAD_WAIT_MS 45000

#define HELP                                                                                      \
    "Send code, and I run it in your own sandbox for this conversation. Its variables and files " \
    "stay.\n"                                                                                     \
    "  python print(1)   code, after its language if that is not %s\n"                            \
    "  a fenced block   with or without a language\n"                                             \
    "  --profile NAME   first, to use that profile and its own sandbox\n"                         \
    "  an attached file   is put in your sandbox\n"                                               \
    "  get PATH   posts a file from your sandbox\n"                                               \
    "  cancel   ends what you have running or waiting here\n"                                     \
    "  reset   removes your sandbox\n"                                                            \
    "  approve JOB, or reject JOB REASON   decides on someone else's job"

static PbOnBehalfOf *person_of(const struct interaction *interaction, struct arena *arena)
{
    const PbChatRecord *record = interaction->record;
    PbOnBehalfOf *person = pb_on_behalf_of_new(arena);

    person->user = record->event->user;
    person->channel = record->event->channel;
    message_map_put(person, "attributes", "vendor", (char *)interaction->tenant->vendor->name,
                    arena);
    message_map_put(person, "attributes", "organization", record->event->organization, arena);
    if (record->is_identified)
        message_map_put(person, "attributes", "guest", record->is_guest ? "true" : "false", arena);
    return person;
}

void work_call(struct broker_call *call, enum call_id id, void *request, channel_done_fn *on_done)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct interaction *interaction = call->context;
    void *copy = message_copy(arena, request);
    char **key = message_member(copy, "idempotency_key");

    *(PbOnBehalfOf **)message_member(copy, "on_behalf_of") = person_of(interaction, arena);
    /* The broker does not keep what ReadFile gave, so a repeat must be a new call. */
    if (key != NULL && id != CALL_READ_FILE)
        *key = arena_format(arena, "%s/%s/%zu", interaction->tenant->vendor->name,
                            interaction->record->event->id,
                            interaction->attachments_done +
                                (id == CALL_SUBMIT ? interaction->record->failed_starts : 0));
    broker_call_start(call, id, copy, on_done);
}

void work_schedule(struct interaction *interaction, int64_t delay_ms, event_callback_fn callback)
{
    loop_forget(&interaction->work_timer);
    interaction->work_timer = timer_new(interaction->bridge->loop, callback, interaction);
    timer_start(interaction->work_timer, delay_ms);
}

static void on_cancelled(void *context, void *response, const struct error *error)
{
    const PbJobStatus *status = response;

    if (error != NULL)
        reply_end_with_error(context, error);
    else if (status->result != NULL && !text_equal(status->result->verdict, VERDICT_CANCELLED))
        reply_end(context, "That job had already ended.", true);
    else
        reply_end(context, "Cancelled.", true);
}

static void job_cancel(struct interaction *interaction)
{
    PbCancelRequest *request = pb_cancel_request_new(interaction->arena);

    request->job_id = interaction->command.job_id;
    work_call(&interaction->working, CALL_CANCEL, request, on_cancelled);
}

static void on_released(void *context, void *response, const struct error *error)
{
    if (error != NULL && !error_is(error, ERROR_SANDBOX_NOT_FOUND))
        reply_end_with_error(context, error);
    else
        reply_end(context, "Your next message here gets an empty sandbox.", true);
}

static void sandbox_release(struct interaction *interaction)
{
    PbSandboxRequest *request = pb_sandbox_request_new(interaction->arena);

    request->sandbox = interaction->sandbox;
    work_call(&interaction->working, CALL_RELEASE, request, on_released);
}

static void on_decided(void *context, void *response, const struct error *error)
{
    struct interaction *interaction = context;
    const PbApproval *approval = response;

    if (error != NULL)
        reply_end_with_error(interaction, error);
    else
        reply_end(interaction,
                  arena_format(interaction->arena, "%s was %s by %s.", approval->job_id,
                               approval->state, approval->decided_by),
                  false);
}

static void approval_decide(struct interaction *interaction)
{
    PbDecideApprovalRequest *request = pb_decide_approval_request_new(interaction->arena);

    request->job_id = interaction->command.job_id;
    request->reason = interaction->command.reason;
    work_call(&interaction->working,
              interaction->command.kind == CHAT_COMMAND_APPROVE ? CALL_GRANT_APPROVAL
                                                                : CALL_REJECT_APPROVAL,
              request, on_decided);
}

static void on_file_read(void *context, void *response, const struct error *error)
{
    struct interaction *interaction = context;
    struct arena *arena = interaction->arena;
    const PbFileContent *content = response;
    const char *path = interaction->command.path;
    const char *name = strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;

    if (error != NULL) {
        reply_end_with_error(interaction, error);
    } else if (content->truncated || content->size > FILE_BYTES_MAX) {
        reply_end(interaction,
                  arena_format(arena, "'%s' is over 7 MiB. Compress it or split it first.", name),
                  true);
    } else if (content->data.len == 0) {
        reply_end(interaction, arena_format(arena, "'%s' is empty.", name), false);
    } else {
        ARENA_APPEND(arena, interaction->files, interaction->file_count,
                     ((struct chat_file){name, bytes_copy(arena, content->data)}));
        reply_end_with_output(interaction,
                              arena_format(arena, "'%s' has %zu bytes.", name, content->data.len));
    }
}

static void file_read(struct interaction *interaction)
{
    PbReadFileRequest *request = pb_read_file_request_new(interaction->arena);

    request->sandbox = interaction->sandbox;
    request->path = interaction->command.path;
    request->max_bytes = FILE_BYTES_MAX + 1;
    request->must_exist = true;
    work_call(&interaction->working, CALL_READ_FILE, request, on_file_read);
}

static void command_carry_out(struct interaction *interaction)
{
    enum chat_command_kind kind = interaction->command.kind;

    if (kind == CHAT_COMMAND_RUN)
        execution_start(interaction);
    else if (kind == CHAT_COMMAND_GET)
        file_read(interaction);
    else if (kind == CHAT_COMMAND_CANCEL)
        job_cancel(interaction);
    else if (kind == CHAT_COMMAND_RESET)
        sandbox_release(interaction);
    else if (chat_command_is_about_job(interaction->command))
        approval_decide(interaction);
    else if (kind == CHAT_COMMAND_NOTHING && interaction->attachments_done > 0)
        reply_end(interaction, "It is in your sandbox, under its own name.", false);
    else
        reply_end(interaction,
                  arena_format(interaction->arena, HELP, interaction_language(interaction)), true);
}

static void work_advance(struct interaction *interaction);

static void on_retry_due(int fd, short what, void *interaction)
{
    work_advance(interaction);
}

/* Schedules the step again if its failure may pass. */
static bool work_postpone(struct interaction *interaction, const struct api_task *task)
{
    if (task->outcome == API_UNAVAILABLE && interaction->retry_count < VENDOR_RETRIES_MAX) {
        work_schedule(interaction, (int64_t)(SECOND_MS / 2) << interaction->retry_count++,
                      on_retry_due);
        return true;
    }
    interaction->retry_count = 0;
    if (task->outcome != API_OK)
        log_line("A request to %s failed: %s.", task->tenant->vendor->name, task->problem);
    return false;
}

static void on_uploaded(void *context, void *response, const struct error *error)
{
    struct interaction *interaction = context;
    const PbUploadResponse *uploaded = response;
    struct error reason;

    loop_forget(&interaction->work_timer);
    if (error == NULL && uploaded->reason != NULL) {
        error_from_message(&reason, uploaded->reason);
        error = &reason;
    }
    if (error != NULL) {
        reply_end_with_error(interaction, error);
        return;
    }
    interaction->attachments_done++;
    work_advance(interaction);
}

/* Handles an upload that is taking long. If it waits for approval, that can take 15 minutes, and it
 * has no id to show to an approver. */
static void on_upload_overdue(int fd, short what, void *context)
{
    struct interaction *interaction = context;

    broker_call_abandon(&interaction->working);
    reply_end(interaction,
              "Your file is not in your sandbox yet, so nothing was run. If it waits for approval, "
              "'sandgate approval list' shows it.",
              true);
}

static void on_fetched(void *context, const struct api_task *task)
{
    struct interaction *interaction = context;
    PbUploadRequest *request = pb_upload_request_new(task->arena);

    if (work_postpone(interaction, task))
        return;
    if (task->outcome != API_OK) {
        reply_end(
            interaction,
            arena_format(task->arena,
                         "I could not fetch '%.100s', so nothing was run. A file may have 7 MiB.",
                         task->file.name),
            true);
        return;
    }
    request->sandbox = interaction->sandbox;
    request->path =
        text_replace(task->file.name, (const char *const[]){"/", "_", NULL}, task->arena);
    request->content_bytes = task->file.content;
    work_call(&interaction->working, CALL_UPLOAD, request, on_uploaded);
    work_schedule(interaction, UPLOAD_WAIT_MS, on_upload_overdue);
}

static void attachment_fetch(struct interaction *interaction)
{
    struct api_task *task = api_task_new(interaction->tenant, interaction->record->event,
                                         on_fetched, interaction, &interaction->work_task);
    const PbChatAttachment *attachment = task->event->attachments[interaction->attachments_done];

    task->handle = attachment->handle;
    task->file = (struct chat_file){attachment->name, .is_picture = attachment->is_picture};
    interaction->tenant->vendor->fetch(task);
}

static void on_identified(void *context, const struct api_task *task)
{
    struct interaction *interaction = context;
    struct error error;

    if (work_postpone(interaction, task))
        return;
    if (task->outcome != API_OK) {
        error_set(&error, ERROR_SENDER_UNKNOWN, interaction->tenant->vendor->name);
        reply_end_with_error(interaction, &error);
        return;
    }
    interaction->record->is_identified = true;
    interaction->record->is_guest = task->is_guest;
    work_advance(interaction);
}

static void work_advance(struct interaction *interaction)
{
    const PbChatRecord *record = interaction->record;
    const struct vendor *vendor = interaction->tenant->vendor;

    if (vendor->identify != NULL && !record->is_identified)
        vendor->identify(api_task_new(interaction->tenant, record->event, on_identified,
                                      interaction, &interaction->work_task));
    else if (interaction->attachments_done < record->event->n_attachments)
        attachment_fetch(interaction);
    else
        command_carry_out(interaction);
}

/* The broker forgets an idempotency key with its job, so after that the work could be done twice.
 */
static bool work_is_too_old(const struct interaction *interaction)
{
    return interaction->is_resumed && text_is_empty(interaction->record->job_id) &&
           interaction->record->received_us / 1000 +
                   interaction->bridge->policy->bounds.result_retention_ms <
               (uint64_t)clock_calendar_ms();
}

void work_start(struct interaction *interaction)
{
    const PbChatEvent *event = interaction->record->event;

    if (!text_is_empty(interaction->record->job_id))
        interaction->attachments_done = event->n_attachments;
    if (work_is_too_old(interaction))
        reply_end(interaction,
                  "I was away for so long that I cannot tell whether this was done. Send it again "
                  "if you still want it.",
                  true);
    else if (event->has_too_many_attachments)
        reply_end(interaction, "That is more than 10 files. Send them in several messages.", true);
    else if (event->n_attachments > 0 && !text_is_empty(interaction->command.profile))
        reply_end(interaction, "Files go only to your usual sandbox. Send them without --profile.",
                  true);
    else
        work_advance(interaction);
}
