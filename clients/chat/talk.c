#include "clients/chat/talk.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/language.h"
#include "proto/result.h"
#include "proto/stream.h"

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

static struct bridge *bridge_of(const struct talk *talk)
{
    return talk->tenant->bridge;
}

static char *default_language(const struct talk *talk)
{
    char *name = bridge_of(talk)->policy->config->chat->default_language;

    return text_is_empty(name) ? "python" : name;
}

/* The same event makes the same calls, whenever it comes and whichever bridge gets it. */
static void broker_call(struct talk *talk, enum call_id id, void *request, channel_done_fn *on_done)
{
    char **key = message_member(request, "idempotency_key");

    *(PbOnBehalfOf **)message_member(request, "on_behalf_of") = talk->person;
    if (key != NULL)
        *key = arena_format(talk->arena, "%s/%s/%zu", talk->tenant->vendor->name, talk->event.id,
                            talk->attachments_done);
    channel_call(bridge_of(talk)->channel, id, request, on_done, talk, &talk->call);
}

static void job_submit(struct talk *talk);

static void on_retry_due(int fd, short what, void *talk)
{
    job_submit(talk);
}

/* A broker that has just started has no workers yet. */
static bool submission_postpone(struct talk *talk, const struct error *error)
{
    if (talk->cursor != NULL || !error_is(error, ERROR_NO_CAPACITY) ||
        talk->retry_count++ == RETRIES_MAX)
        return false;
    if (talk->retry_timer == NULL)
        talk->retry_timer = timer_new(bridge_of(talk)->loop, on_retry_due, talk);
    timer_start(talk->retry_timer, SECOND_MS);
    return true;
}

static void on_progress(void *context, void *response, const struct error *error)
{
    struct talk *talk = context;
    const PbProgress *progress = response;

    if (error != NULL) {
        if (!submission_postpone(talk, error))
            telling_end_with_error(talk, error);
        return;
    }
    if (talk->cursor == NULL) {
        talk->cursor = pb_read_request_new(talk->arena);
        talk->cursor->job_id = arena_string(talk->arena, progress->job_id);
        talk->cursor->offsets = pb_offsets_new(talk->arena);
    }
    /* A Read waits for output, and not for a change of state. */
    talk->cursor->wait_ms =
        text_equal(progress->state, STATE_RUNNING) ? CALL_WAIT_MAX_MS : 2 * SECOND_MS;
    if (TAKE(talk->cursor->attempt, progress->attempt) != progress->attempt)
        scroll_clear(&talk->scroll);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT && progress->next != NULL; stream++)
        *offsets_at(talk->cursor->offsets, stream) = *offsets_at(progress->next, stream);
    for (size_t i = 0; i < progress->n_chunks; i++)
        scroll_add(&talk->scroll, progress->chunks[i]->data);
    if (progress->result != NULL) {
        telling_end_with_result(talk, progress->result);
        return;
    }

    bool has_changed = talk->state == NULL || !text_equal(talk->state, progress->state);
    if (has_changed)
        talk->state = arena_string(talk->arena, progress->state);
    if (has_changed || progress->n_chunks > 0)
        telling_update(talk);
    broker_call(talk, CALL_READ, talk->cursor, on_progress);
}

/* It is not attached, so it goes on if this bridge stops. */
static void job_submit(struct talk *talk)
{
    PbJob *job = pb_job_new(talk->arena);

    if (text_is_empty(talk->wish.language))
        talk->wish.language = default_language(talk);
    job->language = talk->wish.language;
    job->code = talk->wish.code;
    job->profile = talk->wish.profile;
    job->sandbox = language_inline_mode(job->language) == NULL ? talk->sandbox : "";
    broker_call(talk, CALL_SUBMIT, job, on_progress);
}

static bool talk_is_from(const struct talk *talk, const struct tenant *tenant,
                         const struct chat_event *event)
{
    return talk->tenant == tenant && text_equal(talk->event.user, event->user);
}

/* Another of the sender's jobs in this conversation; NULL if there is none left. */
static char *job_to_cancel(struct talk *talk)
{
    struct talk *other;

    if (!text_is_empty(talk->wish.job_id))
        return talk->cancelled_count == 0 ? talk->wish.job_id : NULL;
    TAILQ_FOREACH (other, &bridge_of(talk)->talks, link)
        if (talk_is_from(other, talk->tenant, &talk->event) &&
            text_equal(other->event.channel, talk->event.channel) && other->cursor != NULL &&
            other->ending == NULL && !TAKE(other->is_cancelled, true))
            return arena_string(talk->arena, other->cursor->job_id);
    return NULL;
}

static void on_cancelled(void *context, void *response, const struct error *error);

static void job_cancel(struct talk *talk)
{
    PbCancelRequest *request = pb_cancel_request_new(talk->arena);

    request->job_id = job_to_cancel(talk);
    if (request->job_id != NULL)
        broker_call(talk, CALL_CANCEL, request, on_cancelled);
    else
        telling_end(talk,
                    talk->cancelled_count > 0 ? "Cancelled."
                                              : "I know of nothing that you have running here.",
                    true);
}

static void on_cancelled(void *context, void *response, const struct error *error)
{
    struct talk *talk = context;

    talk->cancelled_count++;
    if (error != NULL)
        telling_end_with_error(talk, error);

    else
        job_cancel(talk);
}

static void on_released(void *context, void *response, const struct error *error)
{
    if (error != NULL && !error_is(error, ERROR_SANDBOX_NOT_FOUND))
        telling_end_with_error(context, error);
    else
        telling_end(context, "Your next message here gets an empty sandbox.", true);
}

static void sandbox_release(struct talk *talk)
{
    PbSandboxRequest *request = pb_sandbox_request_new(talk->arena);

    request->sandbox = talk->sandbox;
    broker_call(talk, CALL_RELEASE, request, on_released);
}

static void on_decided(void *context, void *response, const struct error *error)
{
    struct talk *talk = context;
    const PbApproval *approval = response;

    if (error != NULL)
        telling_end_with_error(talk, error);
    else
        telling_end(talk,
                    arena_format(talk->arena, "%s was %s by %s.", approval->job_id, approval->state,
                                 approval->decided_by),
                    false);
}

static void approval_decide(struct talk *talk)
{
    PbDecideApprovalRequest *request = pb_decide_approval_request_new(talk->arena);

    request->job_id = talk->wish.job_id;
    request->reason = talk->wish.reason;
    broker_call(talk, talk->wish.kind == WISH_APPROVE ? CALL_GRANT_APPROVAL : CALL_REJECT_APPROVAL,
                request, on_decided);
}

static void wish_grant(struct talk *talk)
{
    enum wish_kind kind = talk->wish.kind;
    bool is_decision = kind == WISH_APPROVE || kind == WISH_REJECT;

    if (kind == WISH_RUN)
        job_submit(talk);
    else if (kind == WISH_CANCEL)
        job_cancel(talk);
    else if (kind == WISH_RESET)
        sandbox_release(talk);
    else if (is_decision && !text_is_empty(talk->wish.job_id))
        approval_decide(talk);
    else if (kind == WISH_NOTHING && talk->attachments_done > 0)
        telling_end(talk, "It is in your sandbox, under its own name.", false);
    else
        telling_end(talk, arena_format(talk->arena, HELP, default_language(talk)), true);
}

static void talk_advance(struct talk *talk)
{
    const struct chat_event *event = &talk->event;

    if (event->attachment_count > ATTACHMENTS_MAX)
        telling_end(talk, "That is more than 10 files. Send them in several messages.", true);
    else if (event->attachment_count > 0 && !text_is_empty(talk->wish.profile))
        telling_end(talk, "Files go only to your usual sandbox. Send them without --profile.",
                    true);
    else if (talk->attachments_done < event->attachment_count)
        talk->tenant->vendor->fetch(talk, &event->attachments[talk->attachments_done]);
    else
        wish_grant(talk);
}

static void on_uploaded(void *context, void *response, const struct error *error)
{
    struct talk *talk = context;
    const PbUploadResponse *uploaded = response;
    struct error reason;

    loop_forget(&talk->retry_timer);

    if (error == NULL && uploaded->reason != NULL) {
        error_from_message(&reason, uploaded->reason);
        error = &reason;
    }
    if (error != NULL) {
        telling_end_with_error(talk, error);
        return;
    }
    talk->attachments_done++;
    talk_advance(talk);
}

/* An upload has no id to approve it by, and may wait for a quarter of an hour. */
static void on_upload_overdue(int fd, short what, void *context)
{
    struct talk *talk = context;

    channel_abandon(&talk->call);
    telling_end(
        talk,
        "Your file is not in your sandbox yet, so nothing was run. If it waits for approval, "
        "'sandgate approval list' shows it.",
        true);
}

void talk_fetched(struct talk *talk, const Bytes *content)
{
    PbUploadRequest *request = pb_upload_request_new(talk->arena);
    const char *name = talk->event.attachments[talk->attachments_done].name;

    if (content == NULL) {
        telling_end(
            talk,
            arena_format(talk->arena,
                         "I could not fetch '%.100s', so nothing was run. A file may have 7 MiB.",
                         name),
            true);
        return;
    }
    request->sandbox = talk->sandbox;
    request->path = text_replace(name, (const char *const[]){"/", "_", NULL}, talk->arena);
    request->content_bytes = *content;
    broker_call(talk, CALL_UPLOAD, request, on_uploaded);
    talk->retry_timer = timer_new(bridge_of(talk)->loop, on_upload_overdue, talk);
    timer_start(talk->retry_timer, UPLOAD_WAIT_MS);
}

void talk_identified(struct talk *talk, bool is_known, bool is_guest)
{
    struct error error;

    if (!is_known) {
        error_set(&error, ERROR_SENDER_UNKNOWN, talk->tenant->vendor->name);
        telling_end_with_error(talk, &error);
        return;
    }
    message_map_put(talk->person, "attributes", "guest", is_guest ? "true" : "false", talk->arena);
    talk_advance(talk);
}

/* So that one person cannot crowd out the rest. There is always room for them to cancel. */
static bool sender_has_room(const struct tenant *tenant, const struct chat_event *event,
                            enum wish_kind kind)
{
    const struct talk *talk;
    size_t count = 0;

    TAILQ_FOREACH (talk, &tenant->bridge->talks, link)
        count += talk_is_from(talk, tenant, event);
    return count < TALKS_OF_ONE_MAX + (kind == WISH_CANCEL);
}

void talk_begin(struct tenant *tenant, const struct chat_event *event, struct arena *arena)
{
    struct talk *talk = arena_take(arena, sizeof(*talk));
    struct bridge *bridge = tenant->bridge;
    char *vendor_name = (char *)tenant->vendor->name;

    *talk = (struct talk){.tenant = tenant,
                          .arena = arena,
                          .event = *event,
                          .wish = wish_parse(event->text, bridge->policy, arena)};
    if (!sender_has_room(tenant, event, talk->wish.kind)) {
        if (http_may_complain(bridge->http))
            log_line("A message from %.100s is dropped: too many of theirs are in hand.",
                     event->user);
        arena_free(arena);
        return;
    }
    talk->person = pb_on_behalf_of_new(arena);
    talk->person->user = (char *)event->user;
    talk->person->channel = (char *)event->channel;
    message_map_put(talk->person, "attributes", "vendor", vendor_name, arena);
    message_map_put(talk->person, "attributes", "organization", (char *)event->group, arena);
    talk->sandbox =
        arena_format(arena, "%s/%s/%s", vendor_name, event->channel,
                     text_is_empty(talk->wish.profile) ? PROFILE_DEFAULT : talk->wish.profile);
    TAILQ_INSERT_TAIL(&bridge->talks, talk, link);
    bridge->talk_count++;
    if (tenant->vendor->identify != NULL)
        tenant->vendor->identify(talk);
    else
        talk_advance(talk);
}

void talk_free(struct talk *talk)
{
    channel_abandon(&talk->call);
    loop_forget(&talk->timer);
    loop_forget(&talk->retry_timer);
    scroll_clear(&talk->scroll);
    arena_free(talk->sending_arena);
    TAILQ_REMOVE(&bridge_of(talk)->talks, talk, link);
    bridge_of(talk)->talk_count--;
    arena_free(talk->arena);
}
