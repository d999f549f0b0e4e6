#include "clients/chat/bridge/interaction.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/model/language.h"
#include "proto/model/result.h"
#include "proto/model/stream.h"

#define RETRIES_MAX 10
#define UPLOAD_WAIT_MS 45000

#define HELP                                                                               \
    "Send code, and I run it in your own sandbox for this conversation. Its files stay.\n" \
    "  python print(1)   code, after its language if that is not %s\n"                     \
    "  a fenced block   with or without a language\n"                                      \
    "  --profile NAME   first, to use that profile and its own sandbox\n"                  \
    "  an attached file   is put in your sandbox\n"                                        \
    "  cancel   ends what you have running here\n"                                         \
    "  reset   removes your sandbox\n"                                                     \
    "  approve JOB, or reject JOB REASON   decides on someone else's job"

static struct bridge *bridge_of(const struct interaction *interaction)
{
    return interaction->tenant->bridge;
}

static char *default_language(const struct interaction *interaction)
{
    char *name = bridge_of(interaction)->policy->config->chat->default_language;

    return text_is_empty(name) ? "python" : name;
}

/* Calls the broker with an idempotency key that is derived from the event. A repeated event
 * therefore has no second effect, whichever bridge receives it. */
static void broker_call(struct interaction *interaction, enum call_id id, void *request,
                        channel_done_fn *on_done)
{
    char **key = message_member(request, "idempotency_key");

    *(PbOnBehalfOf **)message_member(request, "on_behalf_of") = interaction->person;
    if (key != NULL)
        *key = arena_format(interaction->arena, "%s/%s/%zu", interaction->tenant->vendor->name,
                            interaction->event.id, interaction->attachments_done);
    channel_call(bridge_of(interaction)->channel, id, request, on_done, interaction,
                 &interaction->call);
}

static void job_submit(struct interaction *interaction);

static void on_retry_due(int fd, short what, void *interaction)
{
    job_submit(interaction);
}

/* Schedules another attempt if no worker is connected, as happens just after a broker starts. */
static bool submission_postpone(struct interaction *interaction, const struct error *error)
{
    if (interaction->cursor != NULL || !error_is(error, ERROR_NO_CAPACITY) ||
        interaction->retry_count++ == RETRIES_MAX)
        return false;
    if (interaction->retry_timer == NULL)
        interaction->retry_timer =
            timer_new(bridge_of(interaction)->loop, on_retry_due, interaction);
    timer_start(interaction->retry_timer, SECOND_MS);
    return true;
}

static void on_progress(void *context, void *response, const struct error *error)
{
    struct interaction *interaction = context;
    const PbProgress *progress = response;

    if (error != NULL) {
        if (!submission_postpone(interaction, error))
            reply_end_with_error(interaction, error);
        return;
    }
    if (interaction->cursor == NULL) {
        interaction->cursor = pb_read_request_new(interaction->arena);
        interaction->cursor->job_id = arena_string(interaction->arena, progress->job_id);
        interaction->cursor->offsets = pb_offsets_new(interaction->arena);
    }
    /* The wait is short until the job runs, because a Read returns for new output but not for a
     * change of state. */
    interaction->cursor->wait_ms =
        text_equal(progress->state, STATE_RUNNING) ? CALL_WAIT_MAX_MS : 2 * SECOND_MS;
    if (TAKE(interaction->cursor->attempt, progress->attempt) != progress->attempt)
        output_buffer_clear(&interaction->buffer);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT && progress->next != NULL; stream++)
        *offsets_at(interaction->cursor->offsets, stream) = *offsets_at(progress->next, stream);
    for (size_t i = 0; i < progress->n_chunks; i++)
        output_buffer_add(&interaction->buffer, progress->chunks[i]->data);
    if (progress->result != NULL) {
        reply_end_with_result(interaction, progress->result);
        return;
    }

    bool has_changed =
        interaction->state == NULL || !text_equal(interaction->state, progress->state);
    if (has_changed)
        interaction->state = arena_string(interaction->arena, progress->state);
    if (has_changed || progress->n_chunks > 0)
        reply_update(interaction);
    broker_call(interaction, CALL_READ, interaction->cursor, on_progress);
}

/* Submits the job without attaching it, so that it keeps running if this bridge stops. */
static void job_submit(struct interaction *interaction)
{
    PbJob *job = pb_job_new(interaction->arena);

    if (text_is_empty(interaction->command.language))
        interaction->command.language = default_language(interaction);
    job->language = interaction->command.language;
    job->code = interaction->command.code;
    job->profile = interaction->command.profile;
    job->sandbox = language_inline_mode(job->language) == NULL ? interaction->sandbox : "";
    broker_call(interaction, CALL_SUBMIT, job, on_progress);
}

static bool interaction_is_from(const struct interaction *interaction, const struct tenant *tenant,
                                const struct chat_event *event)
{
    return interaction->tenant == tenant && text_equal(interaction->event.user, event->user);
}

/* Returns another of the sender's jobs in this conversation, or NULL if there is none left. */
static char *job_to_cancel(struct interaction *interaction)
{
    struct interaction *other;

    if (!text_is_empty(interaction->command.job_id))
        return interaction->cancelled_count == 0 ? interaction->command.job_id : NULL;
    TAILQ_FOREACH (other, &bridge_of(interaction)->interactions, link)
        if (interaction_is_from(other, interaction->tenant, &interaction->event) &&
            text_equal(other->event.channel, interaction->event.channel) && other->cursor != NULL &&
            other->ending == NULL && !TAKE(other->is_cancelled, true))
            return arena_string(interaction->arena, other->cursor->job_id);
    return NULL;
}

static void on_cancelled(void *context, void *response, const struct error *error);

static void job_cancel(struct interaction *interaction)
{
    PbCancelRequest *request = pb_cancel_request_new(interaction->arena);

    request->job_id = job_to_cancel(interaction);
    if (request->job_id != NULL)
        broker_call(interaction, CALL_CANCEL, request, on_cancelled);
    else
        reply_end(interaction,
                  interaction->cancelled_count > 0
                      ? "Cancelled."
                      : "I know of nothing that you have running here.",
                  true);
}

static void on_cancelled(void *context, void *response, const struct error *error)
{
    struct interaction *interaction = context;

    interaction->cancelled_count++;
    if (error != NULL)
        reply_end_with_error(interaction, error);

    else
        job_cancel(interaction);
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
    broker_call(interaction, CALL_RELEASE, request, on_released);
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
    broker_call(interaction,
                interaction->command.kind == CHAT_COMMAND_APPROVE ? CALL_GRANT_APPROVAL
                                                                  : CALL_REJECT_APPROVAL,
                request, on_decided);
}

static void chat_command_grant(struct interaction *interaction)
{
    enum chat_command_kind kind = interaction->command.kind;
    bool is_decision = kind == CHAT_COMMAND_APPROVE || kind == CHAT_COMMAND_REJECT;

    if (kind == CHAT_COMMAND_RUN)
        job_submit(interaction);
    else if (kind == CHAT_COMMAND_CANCEL)
        job_cancel(interaction);
    else if (kind == CHAT_COMMAND_RESET)
        sandbox_release(interaction);
    else if (is_decision && !text_is_empty(interaction->command.job_id))
        approval_decide(interaction);
    else if (kind == CHAT_COMMAND_NOTHING && interaction->attachments_done > 0)
        reply_end(interaction, "It is in your sandbox, under its own name.", false);
    else
        reply_end(interaction,
                  arena_format(interaction->arena, HELP, default_language(interaction)), true);
}

static void interaction_advance(struct interaction *interaction)
{
    const struct chat_event *event = &interaction->event;

    if (event->attachment_count > ATTACHMENTS_MAX)
        reply_end(interaction, "That is more than 10 files. Send them in several messages.", true);
    else if (event->attachment_count > 0 && !text_is_empty(interaction->command.profile))
        reply_end(interaction, "Files go only to your usual sandbox. Send them without --profile.",
                  true);
    else if (interaction->attachments_done < event->attachment_count)
        interaction->tenant->vendor->fetch(interaction,
                                           &event->attachments[interaction->attachments_done]);
    else
        chat_command_grant(interaction);
}

static void on_uploaded(void *context, void *response, const struct error *error)
{
    struct interaction *interaction = context;
    const PbUploadResponse *uploaded = response;
    struct error reason;

    loop_forget(&interaction->retry_timer);

    if (error == NULL && uploaded->reason != NULL) {
        error_from_message(&reason, uploaded->reason);
        error = &reason;
    }
    if (error != NULL) {
        reply_end_with_error(interaction, error);
        return;
    }
    interaction->attachments_done++;
    interaction_advance(interaction);
}

/* Handles an upload that is taking long. If it waits for approval, that can take 15 minutes, and it
 * has no id to show to an approver. */
static void on_upload_overdue(int fd, short what, void *context)
{
    struct interaction *interaction = context;

    channel_abandon(&interaction->call);
    reply_end(interaction,
              "Your file is not in your sandbox yet, so nothing was run. If it waits for approval, "
              "'sandgate approval list' shows it.",
              true);
}

void interaction_fetched(struct interaction *interaction, const Bytes *content)
{
    PbUploadRequest *request = pb_upload_request_new(interaction->arena);
    const char *name = interaction->event.attachments[interaction->attachments_done].name;

    if (content == NULL) {
        reply_end(
            interaction,
            arena_format(interaction->arena,
                         "I could not fetch '%.100s', so nothing was run. A file may have 7 MiB.",
                         name),
            true);
        return;
    }
    request->sandbox = interaction->sandbox;
    request->path = text_replace(name, (const char *const[]){"/", "_", NULL}, interaction->arena);
    request->content_bytes = *content;
    broker_call(interaction, CALL_UPLOAD, request, on_uploaded);
    interaction->retry_timer =
        timer_new(bridge_of(interaction)->loop, on_upload_overdue, interaction);
    timer_start(interaction->retry_timer, UPLOAD_WAIT_MS);
}

void interaction_identified(struct interaction *interaction, bool is_known, bool is_guest)
{
    struct error error;

    if (!is_known) {
        error_set(&error, ERROR_SENDER_UNKNOWN, interaction->tenant->vendor->name);
        reply_end_with_error(interaction, &error);
        return;
    }
    message_map_put(interaction->person, "attributes", "guest", is_guest ? "true" : "false",
                    interaction->arena);
    interaction_advance(interaction);
}

/* Limits each person's interactions, so that one person cannot crowd out the rest. A cancel command
 * is always accepted. */
static bool sender_has_room(const struct tenant *tenant, const struct chat_event *event,
                            enum chat_command_kind kind)
{
    const struct interaction *interaction;
    size_t count = 0;

    TAILQ_FOREACH (interaction, &tenant->bridge->interactions, link)
        count += interaction_is_from(interaction, tenant, event);
    return count < INTERACTIONS_OF_ONE_MAX + (kind == CHAT_COMMAND_CANCEL);
}

void interaction_begin(struct tenant *tenant, const struct chat_event *event, struct arena *arena)
{
    struct interaction *interaction = arena_take(arena, sizeof(*interaction));
    struct bridge *bridge = tenant->bridge;
    char *vendor_name = (char *)tenant->vendor->name;

    *interaction =
        (struct interaction){.tenant = tenant,
                             .arena = arena,
                             .event = *event,
                             .command = chat_command_parse(event->text, bridge->policy, arena)};
    if (!sender_has_room(tenant, event, interaction->command.kind)) {
        if (http_may_log_failure(bridge->http))
            log_line("A message from %.100s is dropped: too many of theirs are in hand.",
                     event->user);
        arena_free(arena);
        return;
    }
    interaction->person = pb_on_behalf_of_new(arena);
    interaction->person->user = (char *)event->user;
    interaction->person->channel = (char *)event->channel;
    message_map_put(interaction->person, "attributes", "vendor", vendor_name, arena);
    message_map_put(interaction->person, "attributes", "organization", (char *)event->group, arena);
    interaction->sandbox =
        arena_format(arena, "%s/%s/%s", vendor_name, event->channel,
                     text_is_empty(interaction->command.profile) ? PROFILE_DEFAULT
                                                                 : interaction->command.profile);
    TAILQ_INSERT_TAIL(&bridge->interactions, interaction, link);
    bridge->interaction_count++;
    if (tenant->vendor->identify != NULL)
        tenant->vendor->identify(interaction);
    else
        interaction_advance(interaction);
}

void interaction_free(struct interaction *interaction)
{
    channel_abandon(&interaction->call);
    loop_forget(&interaction->timer);
    loop_forget(&interaction->retry_timer);
    output_buffer_clear(&interaction->buffer);
    arena_free(interaction->sending_arena);
    TAILQ_REMOVE(&bridge_of(interaction)->interactions, interaction, link);
    bridge_of(interaction)->interaction_count--;
    arena_free(interaction->arena);
}
