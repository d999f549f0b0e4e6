#include "clients/chat/bridge/interaction.h"

#include "authz/policy/languages.h"
#include "base/text.h"
#include "clients/chat/bridge/inbox.h"
#include "clients/chat/bridge/reply.h"
#include "clients/chat/bridge/turns.h"

const char *interaction_profile(const struct interaction *interaction)
{
    return text_is_empty(interaction->command.profile) ? PROFILE_DEFAULT
                                                       : interaction->command.profile;
}

char *interaction_language(const struct interaction *interaction)
{
    const struct policy *policy = interaction->bridge->policy;
    char *usual = policy->config->chat->default_language;

    if (!text_is_empty(interaction->command.language))
        return interaction->command.language;
    return text_is_empty(usual) ? "python" : languages_find(policy, usual)->name;
}

static void interaction_insert(struct interaction *interaction)
{
    struct bridge *bridge = interaction->bridge;
    struct interaction *earlier = TAILQ_LAST(&bridge->interactions, interactions);

    while (earlier != NULL && earlier->record->received_us > interaction->record->received_us)
        earlier = TAILQ_PREV(earlier, interactions, link);
    if (earlier != NULL)
        TAILQ_INSERT_AFTER(&bridge->interactions, earlier, interaction, link);
    else
        TAILQ_INSERT_HEAD(&bridge->interactions, interaction, link);
    bridge->interaction_count++;
}

struct interaction *interaction_new(struct inbox *inbox, const PbChatRecord *record)
{
    struct arena *arena = arena_new();
    struct interaction *interaction = arena_take(arena, sizeof(*interaction));
    struct broker_call call = {inbox->bridge, interaction, reply_tell_delay};
    const struct vendor *vendor = inbox->tenant->vendor;
    const PbChatEvent *event = record->event;

    *interaction = (struct interaction){
        .bridge = inbox->bridge,
        .tenant = inbox->tenant,
        .inbox = inbox,
        .arena = arena,
        .record = message_copy(arena, record),
        .command = chat_command_parse(event->text, inbox->bridge->policy,
                                      vendor->has_markdown_fences, arena),
        .saving = call,
        .working = call,
        .cancelling = call,
    };
    interaction->sandbox = arena_format(arena, "%s/%s/%s", vendor->name, event->channel,
                                        interaction_profile(interaction));
    interaction->conversation = arena_format(arena, "%s %s", interaction->sandbox, event->user);
    interaction->takes_turn = turn_is_needed(interaction);
    interaction_insert(interaction);
    return interaction;
}

void interaction_free(struct interaction *interaction)
{
    struct bridge *bridge = interaction->bridge;

    broker_call_abandon(&interaction->saving);
    broker_call_abandon(&interaction->working);
    broker_call_abandon(&interaction->cancelling);
    api_task_abandon(&interaction->work_task);
    api_task_abandon(&interaction->reply_task);
    loop_forget(&interaction->work_timer);
    loop_forget(&interaction->reply_timer);
    output_buffer_clear(&interaction->buffer);
    free(interaction->fetched.data);
    TAILQ_REMOVE(&bridge->interactions, interaction, link);
    bridge->interaction_count--;
    arena_free(interaction->arena);
    turns_reconsider(bridge);
}

struct interaction *interaction_find(const struct bridge *bridge, const struct tenant *tenant,
                                     const char *id)
{
    struct interaction *interaction;

    TAILQ_FOREACH (interaction, &bridge->interactions, link)
        if (interaction->tenant == tenant && text_equal(interaction->record->event->id, id))
            return interaction;
    return NULL;
}

bool interactions_share_sender(const struct interaction *left, const struct interaction *right)
{
    return left->tenant == right->tenant &&
           text_equal(left->record->event->user, right->record->event->user);
}
