/* What a talk says, and when. It sends one thing at a time, and always the latest. */
#include <sys/param.h>

#include "base/text.h"
#include "clients/chat/talk.h"
#include "proto/result.h"

/* A job that ends sooner than this gets only one message. */
#define UPDATE_INTERVAL_MS 1500

#define EXCERPT_BYTES_MAX 3000
#define WORDS_BYTES_MAX 700

#define CURLY_HINT \
    " The code has curly quotes, which some keyboards put in. Use straight ones, or a code block."

/* Characters that reorder text could make code read as other code. */
static const char *const reorderings[] = {
    "\u202a",  "\\u202a", "\u202b",  "\\u202b", "\u202c",  "\\u202c", "\u202d",
    "\\u202d", "\u202e",  "\\u202e", "\u2066",  "\\u2066", "\u2067",  "\\u2067",
    "\u2068",  "\\u2068", "\u2069",  "\\u2069", "\r\n",    "\n",      "\r",
    "\n",      "\x1b",    "\\e",     NULL,
};

/* Escaping makes text longer, so the excerpt shrinks until the whole fits. */
static char *output_render(const struct talk *talk, const char *words, bool *ret_is_cut)
{
    const struct vendor *vendor = talk->tenant->vendor;

    for (size_t size = EXCERPT_BYTES_MAX;; size = size * 3 / 4) {
        char *text = vendor->render(
            &(struct reply){words, scroll_excerpt(&talk->scroll, size, talk->sending_arena)},
            talk->sending_arena);

        *ret_is_cut = talk->scroll.size > size;
        if (strlen(text) <= vendor->text_bytes_max || size == 0)
            return text;
    }
}

/* Code is shown whole or not at all, so that nobody approves what they have not seen. */
static char *approval_render(const struct talk *talk)
{
    const struct vendor *vendor = talk->tenant->vendor;
    struct arena *arena = talk->sending_arena;
    const char *id = talk->cursor->job_id;
    struct reply reply = {
        arena_format(arena,
                     "This %s code from %s, under the profile '%.64s', needs a second person. Tell "
                     "me 'approve %s' or 'reject "
                     "%s REASON'.",
                     talk->wish.language, talk->event.user,
                     text_is_empty(talk->wish.profile) ? PROFILE_DEFAULT : talk->wish.profile, id,
                     id),
        text_replace(talk->wish.code, reorderings, arena),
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

static void ending_send(struct talk *talk)
{
    const struct vendor *vendor = talk->tenant->vendor;
    bool is_cut = false;
    const char *text = output_render(talk, talk->ending->words, &is_cut);

    talk->wants_file = is_cut && vendor->send_file != NULL && !talk->ending->is_private;
    if (is_cut && (!talk->wants_file || talk->scroll.size > talk->scroll.start.len))
        text = output_render(talk,
                             arena_format(talk->sending_arena,
                                          "%s All of the output: sandgate logs %s",
                                          talk->ending->words, talk->cursor->job_id),
                             &is_cut);
    talk->has_sent_ending = true;
    vendor->send(talk, text, talk->ending->is_private);
}

static void progress_send(struct talk *talk)
{
    const struct vendor *vendor = talk->tenant->vendor;
    bool can_edit = vendor->can_edit && !talk->cannot_edit;
    bool is_cut = false;

    talk->has_told_running = true;
    if (can_edit)
        vendor->send(talk,
                     output_render(
                         talk, text_equal(talk->state, STATE_RUNNING) ? "Running..." : "Waiting...",
                         &is_cut),
                     false);
    else
        vendor->send(talk,
                     vendor->render(&(struct reply){"Running. The result will follow.", ""},
                                    talk->sending_arena),
                     false);
}

static bool approval_is_untold(const struct talk *talk)
{
    return talk->ending == NULL && !talk->has_told_approval &&
           text_equal(talk->state, STATE_AWAITING_APPROVAL);
}

static bool progress_is_worth_telling(const struct talk *talk)
{
    bool can_edit = talk->tenant->vendor->can_edit && !talk->cannot_edit;

    return talk->is_stale && !text_equal(talk->state, STATE_AWAITING_APPROVAL) &&
           (can_edit || !talk->has_told_running);
}

static void on_due(int fd, short what, void *context)
{
    struct talk *talk = context;
    const struct tenant *tenant = talk->tenant;

    if (talk->sending_arena != NULL ||
        (talk->ending == NULL && !approval_is_untold(talk) && !progress_is_worth_telling(talk)))
        return;
    if (talk->ending == NULL && !approval_is_untold(talk) &&
        !courier_has_slack(tenant->courier, talk->message_id != NULL ? LANE_EDIT : LANE_POST)) {
        timer_start(talk->timer, UPDATE_INTERVAL_MS);
        return;
    }

    talk->sending_arena = arena_new();
    talk->is_stale = false;
    if (talk->has_sent_ending) {
        talk->wants_file = false;
        tenant->vendor->send_file(talk, "output.txt", talk->scroll.start);
    } else if (talk->ending != NULL) {
        ending_send(talk);
    } else if (approval_is_untold(talk)) {
        talk->has_told_approval = talk->is_sending_approval = true;
        tenant->vendor->send(talk, approval_render(talk), false);
    } else {
        progress_send(talk);
    }
}

static void telling_schedule(struct talk *talk)
{
    if (talk->timer == NULL)
        talk->timer = timer_new(talk->tenant->bridge->loop, on_due, talk);
    if (talk->ending != NULL || approval_is_untold(talk))
        timer_start(talk->timer, 0);
    else if (!evtimer_pending(talk->timer, NULL))
        timer_start(talk->timer, UPDATE_INTERVAL_MS);
}

void talk_sent(struct talk *talk)
{
    arena_free(TAKE_POINTER(talk->sending_arena));
    /* What was approved stays in the conversation. */
    if (TAKE(talk->is_sending_approval, false))
        talk->message_id = NULL;
    if (talk->has_sent_ending && !talk->wants_file)
        talk_free(talk);
    else
        telling_schedule(talk);
}

void telling_update(struct talk *talk)
{
    talk->is_stale = true;
    telling_schedule(talk);
}

void telling_end(struct talk *talk, const char *words, bool is_private)
{
    struct reply ending = {text_from_bytes(
        talk->arena, words, text_whole_length(words, MIN(strlen(words), WORDS_BYTES_MAX)))};

    /* A message that says "Running" is not left so. */
    ending.is_private = is_private && !talk->has_told_running && !talk->has_told_approval;
    talk->ending = arena_copy(talk->arena, &ending, sizeof(ending));
    telling_schedule(talk);
}

void telling_end_with_error(struct talk *talk, const struct error *error)
{
    const char *words = chat_explain(talk->tenant->bridge, talk->event.channel, error, talk->arena);

    if (talk->cursor != NULL && error->retryable)
        words = arena_format(talk->arena, "%s: %s", talk->cursor->job_id, words);
    telling_end(talk, words, true);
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

static bool quotes_are_to_blame(const struct talk *talk, const PbResult *result)
{
    const char *output = scroll_excerpt(&talk->scroll, EXCERPT_BYTES_MAX, talk->arena);

    return code_has_curly_quotes(talk->wish.code) && !text_equal(result->verdict, VERDICT_OK) &&
           (text_equal(result->verdict, VERDICT_COMPILE_ERROR) ||
            strcasestr(output, "syntax") != NULL);
}

void telling_end_with_result(struct talk *talk, const PbResult *result)
{
    struct error error;

    if (result->error != NULL) {
        error_from_message(&error, result->error);
        telling_end_with_error(talk, &error);
        return;
    }
    if (text_equal(result->verdict, VERDICT_COMPILE_ERROR) && result->compile != NULL) {
        scroll_add(&talk->scroll,
                   bytes_of(result->compile->stdout, strlen(result->compile->stdout)));
        scroll_add(&talk->scroll,
                   bytes_of(result->compile->stderr, strlen(result->compile->stderr)));
    }
    telling_end(talk,
                arena_format(talk->arena, "%s%s", verdict_describe(result, talk->arena),
                             quotes_are_to_blame(talk, result) ? CURLY_HINT : ""),
                false);
}
