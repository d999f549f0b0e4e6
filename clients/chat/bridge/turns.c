#include "clients/chat/bridge/turns.h"

#include "base/text.h"
#include "clients/chat/bridge/execution.h"
#include "clients/chat/bridge/inbox.h"
#include "clients/chat/bridge/reply.h"
#include "clients/chat/bridge/work.h"

/* Only an interaction whose turn has come holds output and files in memory. */
#define WORKING_MAX 256

/* Reports whether the record has all of the final reply. */
static bool ending_is_whole(const struct interaction *interaction)
{
    return !text_is_empty(interaction->record->ending) && !interaction->record->has_output;
}

bool turn_is_needed(const struct interaction *interaction)
{
    enum chat_command_kind kind = interaction->command.kind;

    return !ending_is_whole(interaction) &&
           (kind == CHAT_COMMAND_RUN || kind == CHAT_COMMAND_GET || kind == CHAT_COMMAND_RESET ||
            (kind == CHAT_COMMAND_NOTHING && interaction->record->event->n_attachments > 0));
}

static bool interaction_cancels_all(const struct interaction *interaction)
{
    return interaction->command.kind == CHAT_COMMAND_CANCEL &&
           text_is_empty(interaction->command.job_id) && !ending_is_whole(interaction);
}

/* Cancels the code that the sender sent earlier in this channel. The command ends only after all of
 * that has, so a bridge that takes over cancels the rest. */
static void earlier_cancel(struct interaction *command)
{
    struct interaction *other;
    bool remains = false;

    for (other = TAILQ_FIRST(&command->bridge->interactions); other != command;
         other = TAILQ_NEXT(other, link)) {
        if (!interactions_share_sender(command, other) || other->command.kind != CHAT_COMMAND_RUN ||
            !text_equal(other->record->event->channel, command->record->event->channel))
            continue;
        if (other->takes_turn && !other->has_ended && !TAKE(other->is_cancelled, true)) {
            command->cancelled_count++;
            execution_cancel(other);
        }
        remains |= other->is_cancelled;
    }
    if (!remains)
        reply_end(command,
                  command->cancelled_count > 0 ? "Cancelled."
                                               : "I know of nothing that you have running here.",
                  true);
}

static bool interaction_is_ready(const struct interaction *interaction)
{
    return interaction->is_stored && interaction->inbox->has_claimed && !interaction->has_started &&
           !interaction->has_ended;
}

/* `is_first` says that nothing comes before it in its conversation. Only then can it have a job
 * that an earlier bridge submitted. Returns whether it has started to use its sandbox. */
static bool interaction_consider(struct interaction *interaction, bool is_first, bool has_room)
{
    if (ending_is_whole(interaction)) {
        reply_resume(interaction);
    } else if (interaction->is_cancelled && text_is_empty(interaction->record->job_id) &&
               !(is_first && interaction->is_resumed)) {
        reply_end(interaction, "It was cancelled.", false);
    } else if (!interaction->takes_turn || (is_first && has_room)) {
        interaction->has_started = true;
        work_start(interaction);
    }
    return interaction->has_started && interaction->takes_turn;
}

static void on_turns_due(int fd, short what, void *context)
{
    struct bridge *bridge = context;
    struct interaction *interaction;
    struct index conversations = {0};
    size_t working_count = 0;

    TAILQ_FOREACH (interaction, &bridge->interactions, link) {
        working_count += interaction->takes_turn && interaction->has_started;
        if (interaction_is_ready(interaction) && interaction_cancels_all(interaction))
            earlier_cancel(interaction);
    }
    TAILQ_FOREACH (interaction, &bridge->interactions, link) {
        bool is_first = index_find(&conversations, interaction->conversation) == NULL;

        if (is_first && interaction->takes_turn)
            index_add(&conversations, interaction->conversation, interaction);
        if (interaction_is_ready(interaction) && !interaction_cancels_all(interaction))
            working_count +=
                interaction_consider(interaction, is_first, working_count < WORKING_MAX);
    }
    index_clear(&conversations, NULL);
}

void turns_begin(struct bridge *bridge)
{
    bridge->turn_timer = timer_new(bridge->loop, on_turns_due, bridge);
}

void turns_reconsider(struct bridge *bridge)
{
    timer_start(bridge->turn_timer, 0);
}
