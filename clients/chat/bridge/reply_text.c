#include "clients/chat/bridge/reply_text.h"

#include "base/text.h"
#include "proto/model/result.h"

#define EXCERPT_BYTES_MAX 3000
#define NOTES_BYTES_MAX 140

/* Bidirectional control characters are shown as escapes, because they could make code look like
 * different code. */
static const char *const reorderings[] = {
    "\u202a",  "\\u202a", "\u202b",  "\\u202b", "\u202c",  "\\u202c", "\u202d",
    "\\u202d", "\u202e",  "\\u202e", "\u2066",  "\\u2066", "\u2067",  "\\u2067",
    "\u2068",  "\\u2068", "\u2069",  "\\u2069", "\r\n",    "\n",      "\r",
    "\n",      "\x1b",    "\\e",     NULL,
};

static bool reply_fits(const struct interaction *interaction, const struct reply *reply)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct vendor *vendor = interaction->tenant->vendor;

    return strlen(vendor->render(reply, arena)) <= vendor->text_bytes_max;
}

static void button_add(struct reply *reply, const char *label, const char *command,
                       const char *job_id, struct arena *arena)
{
    reply->buttons[reply->button_count++] =
        (struct button){label, arena_format(arena, "%s %s", command, job_id)};
}

/* Adds the job's output. Escaping makes text longer, so the excerpt is shrunk until the message
 * fits. Returns whether some output is left out. */
static bool output_add(const struct interaction *interaction, struct reply *reply,
                       struct arena *arena)
{
    for (size_t size = EXCERPT_BYTES_MAX;; size = size * 7 / 8) {
        reply->block = output_buffer_excerpt(&interaction->buffer, size, arena);
        if (reply_fits(interaction, reply) || size == 0)
            return interaction->buffer.size > size;
    }
}

/* The code is shown whole or not at all, and only code that is shown has a button to approve it. */
struct reply reply_for_approval(const struct interaction *interaction, struct arena *arena)
{
    const char *id = interaction->record->job_id;
    struct reply reply = {
        arena_format(arena,
                     "This %s code from %s, under the profile '%.64s', needs a second person. Tell "
                     "me 'approve %s' or 'reject %s REASON'.",
                     interaction_language(interaction), interaction->record->event->user,
                     interaction_profile(interaction), id, id),
        text_replace(interaction->command.code, reorderings, arena),
    };

    button_add(&reply, "Approve", "approve", id, arena);
    button_add(&reply, "Reject", "reject", id, arena);
    button_add(&reply, "Cancel", "cancel", id, arena);
    if (!interaction->is_code_withheld && reply_fits(interaction, &reply))
        return reply;
    return (struct reply){
        arena_format(arena,
                     "%s I cannot show it here: read it first with 'sandgate approval show %s'.",
                     reply.words, id),
        "", .buttons = {reply.buttons[1], reply.buttons[2]}, .button_count = 2};
}

struct reply reply_for_progress(const struct interaction *interaction, struct arena *arena)
{
    struct reply reply = {"Running. The result will follow.", ""};

    if (!text_is_empty(interaction->record->job_id))
        button_add(&reply, "Cancel", "cancel", interaction->record->job_id, arena);
    if (interaction->record->cannot_edit)
        return reply;
    reply.words = text_equal(interaction->state, STATE_RUNNING) ? "Running..." : "Waiting...";
    output_add(interaction, &reply, arena);
    return reply;
}

/* The words that may follow the ending are allowed for, so that they never cut more of the output.
 */
static bool ending_compose(const struct interaction *interaction, struct reply *reply,
                           struct arena *arena)
{
    reply->words = arena_format(arena, "%s%*s", interaction->record->ending, NOTES_BYTES_MAX, "");
    return output_add(interaction, reply, arena);
}

bool reply_cuts_output(const struct interaction *interaction)
{
    AUTO_ARENA struct arena *arena = arena_new();

    return ending_compose(interaction, &(struct reply){0}, arena);
}

struct reply reply_for_ending(const struct interaction *interaction, struct arena *arena)
{
    const PbChatRecord *record = interaction->record;
    struct reply reply = {.is_private = record->is_private};
    bool is_cut = ending_compose(interaction, &reply, arena);

    reply.words = arena_string(arena, record->ending);
    if (record->files_refused > 0)
        reply.words = arena_format(arena, "%s I could not post %u of its files here.", reply.words,
                                   record->files_refused);
    if (is_cut &&
        (record->files_refused > 0 || interaction->buffer.size > interaction->buffer.start.len))
        reply.words = arena_format(arena, "%s All of the output: sandgate logs %s", reply.words,
                                   record->job_id);
    return reply;
}
