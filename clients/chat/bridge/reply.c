/* Each step saves the record before it posts anything. That proves that this bridge still holds the
 * entry, and tells any later one that the post may exist. */
#include "clients/chat/bridge/reply.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "clients/chat/bridge/inbox.h"
#include "clients/chat/bridge/reply_text.h"
#include "proto/codec/digest.h"
#include "proto/model/result.h"

/* A job that ends sooner than this gets only one message. */
#define UPDATE_INTERVAL_MS 1500

#define WORDS_BYTES_MAX 700
#define MARKER_LENGTH 32

/* The pause after a failure doubles up to 64 s, so this many failures take about a day. */
#define DOUBLINGS_MAX 7
#define FAILURES_MAX 1350
#define FILE_FAILURES_MAX 6
#define NOTICES_MAX 256

#define REFUSED "The chat service refused my reply to this, perhaps for its content."

static void reply_schedule(struct interaction *interaction, int64_t delay_ms);

static char *marker_of(const struct interaction *interaction, const char *part, struct arena *arena)
{
    const char *whole = arena_format(arena, "%s %s %s", interaction->inbox->holder->queue,
                                     interaction->record->event->id, part);

    return arena_copy(arena, digest_of(bytes_of_text(whole), arena_take(arena, DIGEST_TEXT_SIZE)),
                      MARKER_LENGTH);
}

static void file_pass(PbChatRecord *record, bool is_refused)
{
    record->files_done++;
    record->files_refused += is_refused;
    record->file_handle = "";
    record->may_have_shared = false;
}

/* Notes the outcome of posting or editing the reply. Returns whether it now has the latest text, or
 * can never have it. */
static bool message_note(struct interaction *interaction, const struct api_task *task)
{
    PbChatRecord *record = interaction->record;
    bool was_edit = !text_is_empty(record->message_id);

    if (was_edit && task->outcome == API_OK)
        return true;
    interaction->is_unsaved = true;
    record->may_have_posted = false;
    if (was_edit || task->outcome != API_OK || text_is_empty(task->message_id)) {
        record->message_id = "";
        record->cannot_edit = true;
        return !was_edit;
    }
    record->message_id = arena_string(interaction->arena, task->message_id);
    return !task->has_existed;
}

/* Returns whether the interaction has nothing more to post. */
static bool step_note(struct interaction *interaction, enum reply_step step,
                      const struct api_task *task)
{
    PbChatRecord *record = interaction->record;

    switch (step) {
    case REPLY_STEP_APPROVAL:
        record->has_asked_approval = interaction->is_unsaved = true;
        break;
    case REPLY_STEP_UPLOAD:
        if (task->outcome == API_OK && !text_is_empty(task->handle))
            record->file_handle = arena_string(interaction->arena, task->handle);
        else
            file_pass(record, true);
        break;
    case REPLY_STEP_SHARE:
        file_pass(record, task->outcome != API_OK);
        break;
    case REPLY_STEP_PROGRESS:
        interaction->is_stale |= !message_note(interaction, task);
        break;
    default:
        return message_note(interaction, task);
    }
    return false;
}

/* A vendor may refuse a message for its content, as Feishu does one with an email address. Returns
 * whether the step is to be tried once more, with only the bridge's own words. */
static bool step_withhold(struct interaction *interaction, enum reply_step step)
{
    PbChatRecord *record = interaction->record;
    bool is_last_post = step == REPLY_STEP_ENDING && text_is_empty(record->message_id);

    if (step == REPLY_STEP_APPROVAL)
        return !TAKE(interaction->is_code_withheld, true);
    if (!is_last_post || TAKE(interaction->is_ending_withheld, true))
        return false;
    record->may_have_posted = false;
    reply_end(interaction,
              text_is_empty(record->job_id)
                  ? REFUSED
                  : arena_format(interaction->arena, REFUSED " To read it: sandgate logs %s",
                                 record->job_id),
              record->is_private);
    return true;
}

static void on_step_done(void *context, const struct api_task *task)
{
    struct interaction *interaction = context;
    enum reply_step step = TAKE(interaction->step, REPLY_STEP_NONE);
    unsigned failures_max =
        step == REPLY_STEP_UPLOAD || step == REPLY_STEP_SHARE ? FILE_FAILURES_MAX : FAILURES_MAX;

    if (task->outcome == API_UNAVAILABLE && interaction->failure_count < failures_max) {
        if (bridge_may_complain(interaction->bridge))
            log_line("A reply to %s will be tried again: %s.", task->tenant->vendor->name,
                     task->problem);
        interaction->is_stale = true;
        reply_schedule(interaction, (int64_t)(SECOND_MS / 2)
                                        << MIN(interaction->failure_count, DOUBLINGS_MAX));
        interaction->failure_count++;
        return;
    }
    if (task->outcome != API_OK)
        log_line("%s did not take a reply to %s: %s.", task->tenant->vendor->name,
                 task->event->user, task->problem);
    interaction->failure_count = 0;
    if (task->outcome == API_REFUSED && step_withhold(interaction, step))
        reply_schedule(interaction, 0);
    else if (step_note(interaction, step, task))
        inbox_finish(interaction);
    else
        reply_schedule(interaction,
                       interaction->has_ended || interaction->is_unsaved ? 0 : UPDATE_INTERVAL_MS);
}

static void file_send(const struct interaction *interaction, struct api_task *task)
{
    const PbChatRecord *record = interaction->record;
    const struct chat_file *file = &interaction->files[record->files_done];

    task->file =
        (struct chat_file){arena_string(task->arena, file->name), .is_picture = file->is_picture};
    if (interaction->step == REPLY_STEP_UPLOAD) {
        task->file.content = bytes_copy(task->arena, file->content);
        task->tenant->vendor->upload(task);
        return;
    }
    task->handle = arena_string(task->arena, record->file_handle);
    task->marker = marker_of(interaction, arena_format(task->arena, "file %u", record->files_done),
                             task->arena);
    task->tenant->vendor->share(task);
}

/* A reply that is edited has one marker from its first progress to its ending. The request for
 * approval is never edited, so that the approved code stays visible in the conversation. */
static void message_send(const struct interaction *interaction, struct api_task *task)
{
    const PbChatRecord *record = interaction->record;
    const char *part = "reply";

    if (interaction->step == REPLY_STEP_APPROVAL) {
        task->reply = reply_for_approval(interaction, task->arena);
        part = arena_format(task->arena, "approval %u", record->failed_starts);
    } else {
        bool is_ending = interaction->step == REPLY_STEP_ENDING;

        task->reply = is_ending ? reply_for_ending(interaction, task->arena)
                                : reply_for_progress(interaction, task->arena);
        task->message_id = arena_string(task->arena, record->message_id);
        if (record->cannot_edit)
            part = is_ending ? "ending" : "progress";
    }
    task->marker = marker_of(interaction, part, task->arena);
    if (text_is_empty(task->message_id))
        task->tenant->vendor->post(task);
    else
        task->tenant->vendor->edit(task);
}

static void on_step_saved(struct interaction *interaction)
{
    if (interaction->step == REPLY_STEP_SAVE) {
        interaction->step = REPLY_STEP_NONE;
        reply_schedule(interaction, interaction->has_ended ? 0 : UPDATE_INTERVAL_MS);
        return;
    }

    struct api_task *task = api_task_new(interaction->tenant, interaction->record->event,
                                         on_step_done, interaction, &interaction->reply_task);
    task->may_exist = interaction->may_exist;
    task->since_ms = (int64_t)(interaction->record->received_us / 1000);
    if (interaction->step == REPLY_STEP_UPLOAD || interaction->step == REPLY_STEP_SHARE)
        file_send(interaction, task);
    else
        message_send(interaction, task);
}

static bool approval_is_awaited(const struct interaction *interaction)
{
    return interaction->state != NULL && text_equal(interaction->state, STATE_AWAITING_APPROVAL);
}

static enum reply_step step_choose(const struct interaction *interaction)
{
    const PbChatRecord *record = interaction->record;

    if (interaction->has_ended && record->files_done < interaction->file_count)
        return text_is_empty(record->file_handle) ? REPLY_STEP_UPLOAD : REPLY_STEP_SHARE;
    if (interaction->has_ended)
        return REPLY_STEP_ENDING;
    if (approval_is_awaited(interaction) && !record->has_asked_approval)
        return REPLY_STEP_APPROVAL;
    if (interaction->is_unsaved)
        return REPLY_STEP_SAVE;
    if (interaction->is_stale && !approval_is_awaited(interaction) &&
        !(record->cannot_edit && record->has_told_running))
        return REPLY_STEP_PROGRESS;
    return REPLY_STEP_NONE;
}

/* Progress gives way to final replies. Each message that shows progress will need an edit for its
 * ending, so there are no more of them than half the vendor's limit on edits. */
static bool progress_has_room(const struct interaction *interaction)
{
    const struct tenant *tenant = interaction->tenant;
    const char *channel = interaction->record->event->channel;
    size_t edits_max = tenant->vendor->rate_limits.app[RATE_CLASS_EDIT].count;
    const struct interaction *other;
    size_t count = 0;

    if (!api_client_has_room(tenant->api_client, RATE_CLASS_EDIT, channel))
        return false;
    if (interaction->record->has_told_running)
        return true;
    TAILQ_FOREACH (other, &interaction->bridge->interactions, link)
        count += other->tenant == tenant && other->record->has_told_running;
    return (edits_max == 0 || count < edits_max / 2) &&
           api_client_has_room(tenant->api_client, RATE_CLASS_POST, channel);
}

static void on_due(int fd, short what, void *context)
{
    struct interaction *interaction = context;
    PbChatRecord *record = interaction->record;
    enum reply_step step = step_choose(interaction);

    if (step == REPLY_STEP_NONE || interaction->step != REPLY_STEP_NONE ||
        (interaction->bridge->is_stopping && step != REPLY_STEP_SAVE))
        return;
    if (step == REPLY_STEP_PROGRESS && !progress_has_room(interaction)) {
        reply_schedule(interaction, UPDATE_INTERVAL_MS);
        return;
    }
    interaction->may_exist = false;
    if (step == REPLY_STEP_APPROVAL)
        interaction->may_exist = TAKE(record->may_have_asked_approval, true);
    else if (step == REPLY_STEP_SHARE)
        interaction->may_exist = TAKE(record->may_have_shared, true);
    else if (step == REPLY_STEP_ENDING || (step == REPLY_STEP_PROGRESS && !record->cannot_edit))
        interaction->may_exist = TAKE(record->may_have_posted, true);
    if (step == REPLY_STEP_PROGRESS) {
        record->has_told_running = true;
        interaction->is_stale = false;
    }
    interaction->is_unsaved = false;
    interaction->step = step;
    inbox_save(interaction, on_step_saved);
}

static void reply_schedule(struct interaction *interaction, int64_t delay_ms)
{
    if (interaction->reply_timer == NULL)
        interaction->reply_timer = timer_new(interaction->bridge->loop, on_due, interaction);
    timer_start(interaction->reply_timer, delay_ms);
}

void reply_update(struct interaction *interaction)
{
    interaction->is_stale = true;
    if (step_choose(interaction) == REPLY_STEP_APPROVAL)
        reply_schedule(interaction, 0);
    else if (interaction->reply_timer == NULL || !evtimer_pending(interaction->reply_timer, NULL))
        reply_schedule(interaction, UPDATE_INTERVAL_MS);
}

void reply_resume(struct interaction *interaction)
{
    interaction->has_ended = true;
    reply_schedule(interaction, 0);
}

static void ending_set(struct interaction *interaction, const char *words, bool is_private)
{
    PbChatRecord *record = interaction->record;

    record->ending = text_from_bytes(interaction->arena, words,
                                     text_whole_length(words, MIN(strlen(words), WORDS_BYTES_MAX)));
    /* After a public message, the final reply is public too, so that the channel is not left
     * showing "Running". */
    record->is_private = is_private && !record->has_told_running &&
                         !record->may_have_asked_approval && !record->may_have_posted;
    reply_resume(interaction);
}

void reply_end(struct interaction *interaction, const char *words, bool is_private)
{
    interaction->record->has_output = false;
    output_buffer_clear(&interaction->buffer);
    ending_set(interaction, words, is_private);
}

void reply_end_with_error(struct interaction *interaction, const struct error *error)
{
    const PbChatRecord *record = interaction->record;
    const char *words =
        chat_explain(interaction->bridge, record->event->channel, error, interaction->arena);

    if (!text_is_empty(record->job_id) && error->retryable)
        words = arena_format(interaction->arena, "%s: %s", record->job_id, words);
    reply_end(interaction, words, true);
}

void reply_end_with_output(struct interaction *interaction, const char *words)
{
    interaction->record->has_output = true;
    ending_set(interaction, words, false);
    if (reply_cuts_output(interaction))
        ARENA_APPEND(interaction->arena, interaction->files, interaction->file_count,
                     ((struct chat_file){"output.txt", interaction->buffer.start}));
}

bool replies_are_settled(const void *context)
{
    const struct interaction *interaction;

    TAILQ_FOREACH (interaction, &((const struct bridge *)context)->interactions, link)
        if (api_task_is_in_flight(interaction->reply_task) ||
            (interaction->is_stored && interaction->saving.arena != NULL))
            return false;
    return true;
}

static void on_notified(void *context, const struct api_task *task)
{
    struct bridge *bridge = context;

    if (--bridge->notice_count == 0)
        bridge->is_dropping_notices = false;
}

void reply_notify(const struct interaction *interaction, const char *words)
{
    struct bridge *bridge = interaction->bridge;

    if (bridge->notice_count >= NOTICES_MAX) {
        if (!TAKE(bridge->is_dropping_notices, true))
            log_line("%d notices about the broker are waiting, so further ones are dropped.",
                     NOTICES_MAX);
        return;
    }
    struct api_task *task =
        api_task_new(interaction->tenant, interaction->record->event, on_notified, bridge, NULL);

    bridge->notice_count++;
    task->reply =
        (struct reply){text_shorten(task->arena, words, WORDS_BYTES_MAX), "", .is_private = true};
    task->marker = marker_of(interaction, words, task->arena);
    task->tenant->vendor->post(task);
}

void reply_tell_delay(void *context)
{
    struct interaction *interaction = context;

    if (!interaction->has_ended && !TAKE(interaction->has_told_delay, true))
        reply_notify(interaction,
                     "The broker is not answering. I will go on with your message when it does.");
}
