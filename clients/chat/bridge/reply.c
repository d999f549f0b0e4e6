/* This file decides what an interaction says, and when. It sends one message at a time, and always
 * the latest state. */
#include <sys/param.h>

#include "base/text.h"
#include "clients/chat/bridge/interaction.h"
#include "proto/model/result.h"

/* A job that ends sooner than this gets only one message. */
#define UPDATE_INTERVAL_MS 1500

#define EXCERPT_BYTES_MAX 3000
#define WORDS_BYTES_MAX 700

#define CURLY_HINT \
    " The code has curly quotes, which some keyboards put in. Use straight ones, or a code block."

/* Bidirectional control characters are shown as escapes, because they could make code look like
 * different code. */
static const char *const reorderings[] = {
    "\u202a",  "\\u202a", "\u202b",  "\\u202b", "\u202c",  "\\u202c", "\u202d",
    "\\u202d", "\u202e",  "\\u202e", "\u2066",  "\\u2066", "\u2067",  "\\u2067",
    "\u2068",  "\\u2068", "\u2069",  "\\u2069", "\r\n",    "\n",      "\r",
    "\n",      "\x1b",    "\\e",     NULL,
};

/* Renders a message with the job's output. Escaping makes text longer, so the excerpt is shrunk
 * until the message fits. */
static char *output_render(const struct interaction *interaction, const char *words,
                           bool *ret_is_cut)
{
    const struct vendor *vendor = interaction->tenant->vendor;

    for (size_t size = EXCERPT_BYTES_MAX;; size = size * 3 / 4) {
        char *text = vendor->render(
            &(struct reply){words, output_buffer_excerpt(&interaction->buffer, size,
                                                         interaction->sending_arena)},
            interaction->sending_arena);

        *ret_is_cut = interaction->buffer.size > size;
        if (strlen(text) <= vendor->text_bytes_max || size == 0)
            return text;
    }
}

/* Renders a request for approval. The code is shown whole or not at all, so that nobody approves
 * what they have not seen. */
static char *approval_render(const struct interaction *interaction)
{
    const struct vendor *vendor = interaction->tenant->vendor;
    struct arena *arena = interaction->sending_arena;
    const char *id = interaction->cursor->job_id;
    struct reply reply = {
        arena_format(arena,
                     "This %s code from %s, under the profile '%.64s', needs a second person. Tell "
                     "me 'approve %s' or 'reject "
                     "%s REASON'.",
                     interaction->command.language, interaction->event.user,
                     text_is_empty(interaction->command.profile) ? PROFILE_DEFAULT
                                                                 : interaction->command.profile,
                     id, id),
        text_replace(interaction->command.code, reorderings, arena),
    };
    char *text = vendor->render(&reply, arena);

    if (strlen(text) <= vendor->text_bytes_max)
        return text;
    reply.words = arena_format(
        arena, "%s It is too long to show here: read it first with 'sandgate approval show %s'.",
        reply.words, id);
    reply.block = "";
    return vendor->render(&reply, arena);
}

static void ending_send(struct interaction *interaction)
{
    const struct vendor *vendor = interaction->tenant->vendor;
    bool is_cut = false;
    const char *text = output_render(interaction, interaction->ending->words, &is_cut);

    interaction->wants_file =
        is_cut && vendor->send_file != NULL && !interaction->ending->is_private;
    if (is_cut &&
        (!interaction->wants_file || interaction->buffer.size > interaction->buffer.start.len))
        text = output_render(interaction,
                             arena_format(interaction->sending_arena,
                                          "%s All of the output: sandgate logs %s",
                                          interaction->ending->words, interaction->cursor->job_id),
                             &is_cut);
    interaction->has_sent_ending = true;
    vendor->send(interaction, text, interaction->ending->is_private);
}

static void progress_send(struct interaction *interaction)
{
    const struct vendor *vendor = interaction->tenant->vendor;
    bool can_edit = vendor->can_edit && !interaction->cannot_edit;
    bool is_cut = false;

    interaction->has_told_running = true;
    if (can_edit)
        vendor->send(interaction,
                     output_render(interaction,
                                   text_equal(interaction->state, STATE_RUNNING) ? "Running..."
                                                                                 : "Waiting...",
                                   &is_cut),
                     false);
    else
        vendor->send(interaction,
                     vendor->render(&(struct reply){"Running. The result will follow.", ""},
                                    interaction->sending_arena),
                     false);
}

static bool approval_is_untold(const struct interaction *interaction)
{
    return interaction->ending == NULL && !interaction->has_told_approval &&
           text_equal(interaction->state, STATE_AWAITING_APPROVAL);
}

static bool progress_needs_update(const struct interaction *interaction)
{
    bool can_edit = interaction->tenant->vendor->can_edit && !interaction->cannot_edit;

    return interaction->is_stale && !text_equal(interaction->state, STATE_AWAITING_APPROVAL) &&
           (can_edit || !interaction->has_told_running);
}

static void on_due(int fd, short what, void *context)
{
    struct interaction *interaction = context;
    const struct tenant *tenant = interaction->tenant;

    if (interaction->sending_arena != NULL ||
        (interaction->ending == NULL && !approval_is_untold(interaction) &&
         !progress_needs_update(interaction)))
        return;
    if (interaction->ending == NULL && !approval_is_untold(interaction) &&
        !api_client_has_slack(tenant->api_client, interaction->message_id != NULL
                                                      ? RATE_CLASS_EDIT
                                                      : RATE_CLASS_POST)) {
        timer_start(interaction->timer, UPDATE_INTERVAL_MS);
        return;
    }

    interaction->sending_arena = arena_new();
    interaction->is_stale = false;
    if (interaction->has_sent_ending) {
        interaction->wants_file = false;
        tenant->vendor->send_file(interaction, "output.txt", interaction->buffer.start);
    } else if (interaction->ending != NULL) {
        ending_send(interaction);
    } else if (approval_is_untold(interaction)) {
        interaction->has_told_approval = interaction->is_sending_approval = true;
        tenant->vendor->send(interaction, approval_render(interaction), false);
    } else {
        progress_send(interaction);
    }
}

static void reply_schedule(struct interaction *interaction)
{
    if (interaction->timer == NULL)
        interaction->timer = timer_new(interaction->tenant->bridge->loop, on_due, interaction);
    if (interaction->ending != NULL || approval_is_untold(interaction))
        timer_start(interaction->timer, 0);
    else if (!evtimer_pending(interaction->timer, NULL))
        timer_start(interaction->timer, UPDATE_INTERVAL_MS);
}

void interaction_sent(struct interaction *interaction)
{
    arena_free(TAKE_POINTER(interaction->sending_arena));
    /* The approval request is never edited, so that the approved code stays visible in the
     * conversation. */
    if (TAKE(interaction->is_sending_approval, false))
        interaction->message_id = NULL;
    if (interaction->has_sent_ending && !interaction->wants_file)
        interaction_free(interaction);
    else
        reply_schedule(interaction);
}

void reply_update(struct interaction *interaction)
{
    interaction->is_stale = true;
    reply_schedule(interaction);
}

void reply_end(struct interaction *interaction, const char *words, bool is_private)
{
    struct reply ending = {text_from_bytes(
        interaction->arena, words, text_whole_length(words, MIN(strlen(words), WORDS_BYTES_MAX)))};

    /* After a public progress message, the final reply is public too, so that the channel is not
     * left showing "Running". */
    ending.is_private =
        is_private && !interaction->has_told_running && !interaction->has_told_approval;
    interaction->ending = arena_copy(interaction->arena, &ending, sizeof(ending));
    reply_schedule(interaction);
}

void reply_end_with_error(struct interaction *interaction, const struct error *error)
{
    const char *words = chat_explain(interaction->tenant->bridge, interaction->event.channel, error,
                                     interaction->arena);

    if (interaction->cursor != NULL && error->retryable)
        words = arena_format(interaction->arena, "%s: %s", interaction->cursor->job_id, words);
    reply_end(interaction, words, true);
}

static const char *verdict_describe(const PbResult *result, struct arena *arena)
{
    if (text_equal(result->verdict, VERDICT_OK))
        return result->stdout_size + result->stderr_size > 0 ? "Done." : "Done, with no output.";
    if (text_equal(result->verdict, VERDICT_FAILED))
        return arena_format(arena, "It exited with %d.", result->exit_code);
    if (text_equal(result->verdict, VERDICT_SIGNALED))
        return arena_format(arena, "Signal %d ended it.", result->signal);
    if (text_equal(result->verdict, VERDICT_COMPILE_ERROR))
        return "It did not compile.";
    if (text_equal(result->verdict, VERDICT_CANCELLED))
        return "It was cancelled.";
    return arena_format(
        arena, "It reached its %s.",
        text_replace(result->verdict, (const char *const[]){"_", " ", NULL}, arena));
}

static bool curly_quotes_caused_failure(const struct interaction *interaction,
                                        const PbResult *result)
{
    const char *output =
        output_buffer_excerpt(&interaction->buffer, EXCERPT_BYTES_MAX, interaction->arena);

    return code_has_curly_quotes(interaction->command.code) &&
           !text_equal(result->verdict, VERDICT_OK) &&
           (text_equal(result->verdict, VERDICT_COMPILE_ERROR) ||
            strcasestr(output, "syntax") != NULL);
}

void reply_end_with_result(struct interaction *interaction, const PbResult *result)
{
    struct error error;

    if (result->error != NULL) {
        error_from_message(&error, result->error);
        reply_end_with_error(interaction, &error);
        return;
    }
    if (text_equal(result->verdict, VERDICT_COMPILE_ERROR) && result->compile != NULL) {
        output_buffer_add(&interaction->buffer,
                          bytes_of(result->compile->stdout, strlen(result->compile->stdout)));
        output_buffer_add(&interaction->buffer,
                          bytes_of(result->compile->stderr, strlen(result->compile->stderr)));
    }
    reply_end(interaction,
              arena_format(interaction->arena, "%s%s", verdict_describe(result, interaction->arena),
                           curly_quotes_caused_failure(interaction, result) ? CURLY_HINT : ""),
              false);
}
