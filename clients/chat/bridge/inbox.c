#include "clients/chat/bridge/inbox.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/identifier.h"
#include "base/log.h"
#include "base/text.h"
#include "clients/chat/bridge/receipt.h"
#include "clients/chat/bridge/reply.h"
#include "clients/chat/bridge/turns.h"
#include "proto/codec/digest.h"
#include "proto/codec/wire.h"

#define CLAIM_INTERVAL_MS 3000
#define PLACES_MAX 64
#define BOOT_ID_SIZE 37

/* An abstract socket's name is unique in one network namespace, during one boot. */
char *inbox_place_reserve(const char *config_path, struct arena *arena, int *ret_fd)
{
    AUTO_FD int boot_fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    char boot_id[BOOT_ID_SIZE] = "";
    char name[DIGEST_TEXT_SIZE];
    struct stat network;
    bool is_host_known =
        read(boot_fd, boot_id, sizeof(boot_id) - 1) > 0 && stat("/proc/self/ns/net", &network) == 0;

    digest_of(bytes_of_text(config_path), name);
    for (int number = 0; is_host_known && fd >= 0 && number < PLACES_MAX; number++) {
        struct sockaddr_un address = {AF_UNIX};

        snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "sandgate-chat/%s/%d", name,
                 number);
        if (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0) {
            *ret_fd = TAKE_FD(fd);
            return arena_format(arena, "%s/%ju/%s", boot_id, (uintmax_t)network.st_ino,
                                address.sun_path + 1);
        }
    }
    log_line("This bridge cannot name its host, so it takes over an earlier one's messages only "
             "after 15 s.");
    identifier_random(name, sizeof(name));
    return arena_string(arena, name);
}

static PbInboxEntry *entry_of(const struct interaction *interaction, struct arena *arena)
{
    PbInboxEntry *entry = pb_inbox_entry_new(arena);

    entry->key = interaction->record->event->id;
    entry->record = message_pack(arena, interaction->record);
    return entry;
}

static void interaction_note_stored(struct interaction *interaction)
{
    interaction->is_stored = true;
    receipts_answer(interaction->bridge, interaction->tenant, interaction->record->event->id, true);
    turns_reconsider(interaction->bridge);
}

/* Makes an interaction of a stored entry, in place of any that is still being added. */
static void entry_resume(struct inbox *inbox, const PbInboxEntry *entry)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct interaction *known = interaction_find(inbox->bridge, inbox->tenant, entry->key);
    PbChatRecord *record = NULL;
    struct error error;

    if (known != NULL ? known->is_stored : inbox->bridge->interaction_count >= INTERACTIONS_MAX)
        return;
    if (known != NULL && bytes_equal(entry->record, entry_of(known, arena)->record)) {
        broker_call_abandon(&known->saving);
        interaction_note_stored(known);
        return;
    }

    bool is_readable =
        wire_decode(arena, PB_CHAT_RECORD, entry->record, WIRE_REPLY, &record, &error) == 0 &&
        record->event != NULL && text_equal(record->event->id, entry->key);
    if (known != NULL)
        interaction_free(known);
    if (!is_readable) {
        if (bridge_may_complain(inbox->bridge))
            log_line("The inbox entry '%s' is not a chat message, and is left alone.", entry->key);
        return;
    }

    struct interaction *interaction = interaction_new(inbox, record);
    interaction->is_resumed = true;
    interaction_note_stored(interaction);
}

static void on_claimed(void *context, void *response, const struct error *error)
{
    struct inbox *inbox = context;
    const PbClaimEntriesResponse *page = response;
    size_t count = inbox->bridge->interaction_count;

    if (error != NULL && bridge_may_complain(inbox->bridge))
        error_log(error);
    for (size_t i = 0; page != NULL && i < page->n_entries; i++)
        entry_resume(inbox, page->entries[i]);

    bool has_more = page != NULL && page->truncated && inbox->bridge->interaction_count > count;
    inbox->has_claimed |= page != NULL && !has_more;
    timer_start(inbox->timer, has_more ? 0 : CLAIM_INTERVAL_MS);
    turns_reconsider(inbox->bridge);
}

static void on_claim_due(int fd, short what, void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct inbox *inbox = context;
    PbClaimEntriesRequest *request = pb_claim_entries_request_new(arena);
    const struct interaction *interaction;

    request->holder = inbox->holder;
    TAILQ_FOREACH (interaction, &inbox->bridge->interactions, link)
        if (interaction->inbox == inbox && interaction->is_stored)
            ARENA_APPEND(arena, request->known_keys, request->n_known_keys,
                         interaction->record->event->id);
    broker_call_start(&inbox->claiming, CALL_CLAIM_ENTRIES, request, on_claimed);
}

struct inbox *inbox_open(struct bridge *bridge, struct tenant *tenant, char *place)
{
    struct inbox *inbox = arena_take(bridge->arena, sizeof(*inbox));

    *inbox = (struct inbox){bridge,
                            tenant,
                            pb_inbox_holder_new(bridge->arena),
                            {bridge, inbox},
                            timer_new(bridge->loop, on_claim_due, inbox)};
    inbox->holder->queue =
        arena_format(bridge->arena, "%s/%s", tenant->vendor->name, text_or_empty(tenant->app_id));
    inbox->holder->id = arena_take(bridge->arena, IDENTIFIER_SIZE);
    identifier_new('h', inbox->holder->id);
    inbox->holder->place = place;
    timer_start(inbox->timer, 0);
    return inbox;
}

void inbox_close(struct inbox *inbox)
{
    if (inbox == NULL)
        return;
    broker_call_abandon(&inbox->claiming);
    loop_forget(&inbox->timer);
}

static void on_added(void *context, void *response, const struct error *error)
{
    struct interaction *interaction = context;
    const PbAddEntryResponse *added = response;
    const PbChatEvent *event = interaction->record->event;

    if (error == NULL && added->entry != NULL) {
        entry_resume(interaction->inbox, added->entry);
        return;
    }
    if (error != NULL) {
        if (bridge_may_complain(interaction->bridge))
            error_log(error);
        reply_notify(interaction,
                     chat_explain(interaction->bridge, event->channel, error, interaction->arena));
    }
    receipts_answer(interaction->bridge, interaction->tenant, event->id, error == NULL);
    interaction_free(interaction);
}

void inbox_add(struct interaction *interaction)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbAddEntryRequest *request = pb_add_entry_request_new(arena);

    request->holder = interaction->inbox->holder;
    request->entry = entry_of(interaction, arena);
    broker_call_start(&interaction->saving, CALL_ADD_ENTRY, request, on_added);
}

/* After any refusal the entry is left to whichever bridge claims it next. */
static void on_updated(void *context, void *response, const struct error *error)
{
    struct interaction *interaction = context;

    if (error == NULL) {
        interaction->on_saved(interaction);
        return;
    }
    if (bridge_may_complain(interaction->bridge))
        error_log(error);
    interaction_free(interaction);
}

static void entry_update(struct interaction *interaction, bool finishes)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbUpdateEntryRequest *request = pb_update_entry_request_new(arena);

    request->holder = interaction->inbox->holder;
    request->entry = entry_of(interaction, arena);
    request->finish = finishes;
    broker_call_start(&interaction->saving, CALL_UPDATE_ENTRY, request, on_updated);
}

void inbox_save(struct interaction *interaction, void (*on_saved)(struct interaction *interaction))
{
    interaction->on_saved = on_saved;
    entry_update(interaction, false);
}

void inbox_finish(struct interaction *interaction)
{
    interaction->on_saved = interaction_free;
    entry_update(interaction, true);
}
