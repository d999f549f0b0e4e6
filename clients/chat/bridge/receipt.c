#include "clients/chat/bridge/receipt.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "clients/chat/bridge/inbox.h"
#include "clients/chat/bridge/turns.h"

/* Slack and Feishu wait for 3 s. */
#define DEADLINE_MS 2500

#define RECEIPTS_MAX 4096
#define ID_BYTES_MAX 200
#define EVENT_BYTES_MAX (120 * KIB)

/* One person may have this many messages waiting, and this many in all, with those that are being
 * refused in words. */
#define WAITING_OF_ONE_MAX 8
#define INTERACTIONS_OF_ONE_MAX 64

#define TOO_MANY                                                                                 \
    "You already have 8 messages waiting, so this one was not run. Send it again later, or say " \
    "'cancel'."
#define TOO_LONG "That message is over 120 KiB, so it was not run. Send the code as a file."

struct receipt {
    TAILQ_ENTRY(receipt) link;
    struct bridge *bridge;
    struct inbound *inbound;
    struct event *timer;
};

static void inbound_end(struct inbound *inbound, bool is_accepted)
{
    inbound->answer(inbound, is_accepted);
    arena_free(inbound->arena);
}

static void receipt_end(struct bridge *bridge, struct receipt *receipt, bool is_accepted)
{
    TAILQ_REMOVE(&bridge->receipts, receipt, link);
    bridge->receipt_count--;
    loop_forget(&receipt->timer);
    inbound_end(receipt->inbound, is_accepted);
}

/* The interaction goes on, so the message still runs if the broker returns while this bridge does.
 */
static void on_deadline(int fd, short what, void *context)
{
    struct receipt *receipt = context;

    receipt_end(receipt->bridge, receipt, false);
}

static void receipt_add(struct bridge *bridge, struct inbound *inbound)
{
    struct receipt *receipt = arena_take(inbound->arena, sizeof(*receipt));

    *receipt = (struct receipt){.bridge = bridge,
                                .inbound = inbound,
                                .timer = timer_new(bridge->loop, on_deadline, receipt)};
    TAILQ_INSERT_TAIL(&bridge->receipts, receipt, link);
    bridge->receipt_count++;
    timer_start(receipt->timer, DEADLINE_MS);
}

void receipts_answer(struct bridge *bridge, const struct tenant *tenant, const char *id,
                     bool is_accepted)
{
    struct receipt *next;

    for (struct receipt *receipt = TAILQ_FIRST(&bridge->receipts); receipt != NULL;
         receipt = next) {
        next = TAILQ_NEXT(receipt, link);
        if (receipt->inbound->tenant == tenant && text_equal(receipt->inbound->event->id, id))
            receipt_end(bridge, receipt, is_accepted);
    }
}

void receipts_refuse_all(struct bridge *bridge)
{
    struct receipt *next;

    for (struct receipt *receipt = TAILQ_FIRST(&bridge->receipts); receipt != NULL;
         receipt = next) {
        next = TAILQ_NEXT(receipt, link);
        receipt_end(bridge, receipt, false);
    }
}

static bool name_is_usable(const char *name)
{
    return !text_is_empty(name) && strlen(name) <= ID_BYTES_MAX;
}

/* A button can stand only for a command about one job. */
static bool event_needs_reply(const struct bridge *bridge, const struct inbound *inbound)
{
    const PbChatEvent *event = inbound->event;

    return name_is_usable(event->id) && name_is_usable(event->user) &&
           name_is_usable(event->channel) &&
           (!event->is_press || chat_command_is_about_job(chat_command_parse(
                                    event->text, bridge->policy, false, inbound->arena)));
}

static PbChatRecord *record_make(struct bridge *bridge, const struct inbound *inbound)
{
    PbChatRecord *record = pb_chat_record_new(inbound->arena);
    uint64_t now_us = (uint64_t)clock_calendar_ms() * 1000;

    bridge->latest_received_us = MAX(bridge->latest_received_us + 1, now_us);
    record->received_us = bridge->latest_received_us;
    record->event = inbound->event;
    record->cannot_edit = !inbound->tenant->vendor->can_edit;
    if (message_size(record) > EVENT_BYTES_MAX) {
        record->event->text = "";
        record->event->n_attachments = 0;
        record->ending = TOO_LONG;
        record->is_private = true;
    }
    return record;
}

/* Limits each person, so that one cannot crowd out the rest. Returns false if even a refusal in
 * words is too much. There is always room for one more 'cancel'. */
static bool sender_admit(struct interaction *interaction)
{
    const struct interaction *other;
    size_t waiting_count = 0;
    size_t count = 0;

    TAILQ_FOREACH (other, &interaction->bridge->interactions, link) {
        if (!interactions_share_sender(interaction, other))
            continue;
        count++;
        waiting_count += other->takes_turn && !other->has_ended;
    }
    if (interaction->takes_turn && waiting_count > WAITING_OF_ONE_MAX) {
        interaction->record->ending = TOO_MANY;
        interaction->record->is_private = true;
        interaction->takes_turn = false;
    }
    return count <=
           (size_t)INTERACTIONS_OF_ONE_MAX + (interaction->command.kind == CHAT_COMMAND_CANCEL);
}

static bool interaction_begin(struct bridge *bridge, const struct inbound *inbound)
{
    if (bridge->interaction_count >= INTERACTIONS_MAX)
        return false;

    struct interaction *interaction = interaction_new(
        bridge->inboxes[inbound->tenant - bridge->tenants], record_make(bridge, inbound));
    if (!sender_admit(interaction)) {
        interaction_free(interaction);
        return false;
    }
    inbox_add(interaction);
    return true;
}

void receipt_begin(void *context, struct inbound *inbound)
{
    struct bridge *bridge = context;
    const struct interaction *known = interaction_find(bridge, inbound->tenant, inbound->event->id);

    if (inbound->is_early) {
        inbound_end(inbound, false);
    } else if (!event_needs_reply(bridge, inbound) || (known != NULL && known->is_stored)) {
        inbound_end(inbound, true);
    } else if (bridge->receipt_count < RECEIPTS_MAX &&
               (known != NULL || interaction_begin(bridge, inbound))) {
        receipt_add(bridge, inbound);
    } else {
        if (bridge_may_complain(bridge))
            log_line("A message from %s was not accepted, because too many are in progress.",
                     inbound->event->user);
        inbound_end(inbound, false);
    }
}
