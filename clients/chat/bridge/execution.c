#include "clients/chat/bridge/execution.h"

#include "base/clock.h"
#include "base/text.h"
#include "clients/chat/bridge/reply.h"
#include "clients/chat/bridge/result_text.h"
#include "clients/chat/bridge/work.h"
#include "proto/model/job.h"
#include "proto/model/language.h"
#include "proto/model/result.h"

#define SESSION "chat"
#define RETRIES_MAX 10

static bool language_has_cells(const char *name)
{
    static char *names[] = {"python", "javascript", "typescript", "r"};

    return string_list_has(&(struct string_list){names, COUNT_OF(names)}, name);
}

/* Code that needs approval runs by itself, so that what the approver reads is all that runs. */
static bool session_is_wanted(const struct interaction *interaction)
{
    const struct profile *profile =
        index_find(&interaction->bridge->policy->profiles, interaction_profile(interaction));
    const char *language = interaction_language(interaction);

    return (profile == NULL || !profile->requires_approval) &&
           (text_equal(language, "bash") || language_has_cells(language));
}

static bool session_is_used(const struct interaction *interaction)
{
    return session_is_wanted(interaction) && !interaction->record->lacks_kernel &&
           !interaction->is_session_denied;
}

static void on_progress(void *context, void *response, const struct error *error);

/* Submits the job without attaching it, so that it keeps running if this bridge stops. */
static void job_submit(struct interaction *interaction)
{
    PbJob *job = pb_job_new(interaction->arena);
    char *language = interaction_language(interaction);

    job->profile = interaction->command.profile;
    job->sandbox = language_inline_mode(language) == NULL ? interaction->sandbox : "";
    job->session = session_is_used(interaction) ? SESSION : "";
    if (session_is_used(interaction) && text_equal(language, "bash")) {
        job->shell = interaction->command.code;
    } else {
        job->language = language;
        job->code = interaction->command.code;
    }
    work_call(&interaction->working, CALL_SUBMIT, job, on_progress);
}

static void on_submit_due(int fd, short what, void *interaction)
{
    job_submit(interaction);
}

static bool error_is_lack_of_worker(const struct error *error)
{
    return error_is(error, ERROR_NO_CAPACITY) || error_is(error, ERROR_SHELF_AWAY);
}

/* A session needs a tool or a program that a plain job does not. Workers are missing just after a
 * broker starts. Neither refusal has made a job, so its key is still unused. */
static bool submission_retry(struct interaction *interaction, const struct error *error)
{
    bool denies_session =
        error_is(error, ERROR_EXECUTABLE_NOT_ALLOWED) ||
        (error_is(error, ERROR_ACCESS_DENIED) && text_equal(error->target, "shell"));

    if (denies_session && session_is_used(interaction)) {
        interaction->is_session_denied = true;
        job_submit(interaction);
    } else if (error_is_lack_of_worker(error) && interaction->retry_count++ < RETRIES_MAX) {
        work_schedule(interaction, SECOND_MS, on_submit_due);
    } else {
        return false;
    }
    return true;
}

static void output_clear(struct interaction *interaction)
{
    output_buffer_clear(&interaction->buffer);
    interaction->fetched.len = 0;
}

/* Submits another job if this one ended for want of a kernel, before its code could start. A bridge
 * that takes over finds the same result under the first key, and so comes to the same second key.
 */
static bool job_replace(struct interaction *interaction, const PbResult *result)
{
    PbChatRecord *record = interaction->record;
    struct error error;

    if (result->error == NULL || record->lacks_kernel)
        return false;
    error_from_message(&error, result->error);
    if (!error_is(&error, ERROR_KERNEL_MISSING) && !error_is(&error, ERROR_KERNEL_FAILED))
        return false;
    record->lacks_kernel = true;
    record->failed_starts++;
    record->job_id = "";
    record->has_asked_approval = false;
    interaction->state = STATE_QUEUED;
    interaction->cursor = NULL;
    output_clear(interaction);
    job_submit(interaction);
    return true;
}

static const char *session_describe(const struct interaction *interaction, const PbResult *result)
{
    if (interaction->record->lacks_kernel)
        return " Its variables will not last, because your sandbox has no Jupyter kernel that "
               "works for this language.";
    if (interaction->is_session_denied)
        return " Its variables will not last, because your role or profile permits no session.";
    return result->new_session ? " It began a new session." : "";
}

static void job_conclude(struct interaction *interaction, const PbResult *given)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbResult *result = message_copy(arena, given);
    struct error error;

    if (job_replace(interaction, result))
        return;
    if (result->error != NULL) {
        error_from_message(&error, result->error);
        if (interaction->buffer.size > 0)
            reply_end_with_output(interaction,
                                  chat_explain(interaction->bridge,
                                               interaction->record->event->channel, &error, arena));
        else
            reply_end_with_error(interaction, &error);
        return;
    }
    if (interaction->fetched.len > 0)
        result_set_fetched(result, arena, interaction->fetched);

    const char *words = result_describe(interaction, result, arena);
    reply_end_with_output(interaction, arena_format(arena, "%s%s%s", words,
                                                    session_describe(interaction, result),
                                                    interaction->record->event->warning));
}

static void on_cancelled(void *context, void *response, const struct error *error)
{
    /* The job's own result tells the sender how it ended. */
}

void execution_cancel(struct interaction *interaction)
{
    if (interaction->cursor == NULL || !interaction->is_cancelled)
        return;

    PbCancelRequest *request = pb_cancel_request_new(interaction->arena);
    request->job_id = interaction->cursor->job_id;
    work_call(&interaction->cancelling, CALL_CANCEL, request, on_cancelled);
}

static void job_follow(struct interaction *interaction, const char *job_id)
{
    interaction->record->job_id = arena_string(interaction->arena, job_id);
    interaction->cursor = pb_read_request_new(interaction->arena);
    interaction->cursor->job_id = interaction->record->job_id;
    interaction->cursor->offsets = pb_offsets_new(interaction->arena);
    execution_cancel(interaction);
}

static void chunk_take(struct interaction *interaction, const PbChunk *chunk)
{
    Bytes *fetched = &interaction->fetched;

    if (!text_equal(chunk->stream, stream_name(STREAM_FETCHED))) {
        output_buffer_add(&interaction->buffer, chunk->data);
    } else if (chunk->data.len > 0 && fetched->len + chunk->data.len <= CELL_BYTES_MAX + MIB) {
        fetched->data = memory_resize(fetched->data, fetched->len + chunk->data.len);
        memcpy(fetched->data + fetched->len, chunk->data.data, chunk->data.len);
        fetched->len += chunk->data.len;
    }
}

static void progress_take(struct interaction *interaction, const PbProgress *progress)
{
    PbReadRequest *cursor = interaction->cursor;

    /* The wait is short until the job runs, because a Read returns for new output but not for a
     * change of state. */
    cursor->wait_ms = text_equal(progress->state, STATE_RUNNING) ? CALL_WAIT_MAX_MS : 2 * SECOND_MS;
    if (TAKE(cursor->attempt, progress->attempt) != progress->attempt)
        output_clear(interaction);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT && progress->next != NULL; stream++)
        *offsets_at(cursor->offsets, stream) = *offsets_at(progress->next, stream);
    for (size_t i = 0; i < progress->n_chunks; i++)
        chunk_take(interaction, progress->chunks[i]);
}

static void on_progress(void *context, void *response, const struct error *error)
{
    struct interaction *interaction = context;
    const PbProgress *progress = response;

    if (error != NULL) {
        if (interaction->cursor != NULL || !submission_retry(interaction, error))
            reply_end_with_error(interaction, error);
        return;
    }
    if (interaction->cursor == NULL)
        job_follow(interaction, progress->job_id);
    progress_take(interaction, progress);
    if (progress->result != NULL) {
        job_conclude(interaction, progress->result);
        return;
    }

    bool has_changed =
        interaction->state == NULL || !text_equal(interaction->state, progress->state);
    if (has_changed)
        interaction->state = arena_string(interaction->arena, progress->state);
    if (has_changed || progress->n_chunks > 0)
        reply_update(interaction);
    work_call(&interaction->working, CALL_READ, interaction->cursor, on_progress);
}

void execution_start(struct interaction *interaction)
{
    if (!text_is_empty(interaction->record->job_id)) {
        job_follow(interaction, interaction->record->job_id);
        work_call(&interaction->working, CALL_READ, interaction->cursor, on_progress);
    } else if (interaction->is_cancelled && !interaction->is_resumed) {
        reply_end(interaction, "It was cancelled.", false);
    } else {
        job_submit(interaction);
    }
}
