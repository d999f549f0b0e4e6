#include "broker/api/inbox/entries.h"

#include "base/clock.h"
#include "base/text.h"
#include "broker/core/audit.h"
#include "broker/store/tables/inbox.h"

#define NAME_BYTES_MAX 256
#define RECORD_BYTES_MAX (128 * KIB)

struct inbox_call {
    struct inbox_access access;
    int64_t ended_ms;
    int status; /* This is a refusal by the table, which must not fail the transaction. */
};

static const PbInboxHolder *holder_of(const struct call *call)
{
    return *(PbInboxHolder **)message_member(call->request, "holder");
}

static const PbInboxEntry *entry_of(const struct call *call)
{
    PbInboxEntry **entry = message_member(call->request, "entry");

    return entry != NULL ? *entry : NULL;
}

static int name_check(const char *field, const char *name, struct error *error)
{
    if (text_is_empty(name))
        return error_set(error, ERROR_INVALID_VALUE, field, "is missing", "Give it a value");
    if (strlen(name) > NAME_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, field, "256B", "Shorten it");
    return 0;
}

int inbox_prepare(struct call *call, struct error *error)
{
    const PbInboxHolder *holder = holder_of(call);
    const PbInboxEntry *entry = entry_of(call);

    if (holder == NULL)
        return name_check("holder", NULL, error);
    if (name_check("holder.queue", holder->queue, error) < 0 ||
        name_check("holder.id", holder->id, error) < 0 ||
        name_check("holder.place", holder->place, error) < 0)
        return -EINVAL;
    if (call->id == CALL_CLAIM_ENTRIES)
        return ((const PbClaimEntriesRequest *)call->request)->n_known_keys > INBOX_OPEN_MAX
                   ? error_set(error, ERROR_TOO_LARGE, "known_keys", "4096",
                               "List only the entries that are open")
                   : 0;
    if (entry != NULL && entry->record.len > RECORD_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "entry.record", "128KiB", "Shorten it");
    return name_check("entry.key", entry != NULL ? entry->key : NULL, error);
}

const char *inbox_summarize(const struct call *call)
{
    const PbInboxHolder *holder = holder_of(call);
    const PbInboxEntry *entry = entry_of(call);

    return text_shorten(call->arena,
                        arena_format(call->arena, "%s%s%s", holder != NULL ? holder->queue : "",
                                     entry != NULL ? " " : "", entry != NULL ? entry->key : ""),
                        NAME_BYTES_MAX);
}

static struct inbox_call *inbox_call_begin(struct call *call)
{
    return CALL_SET_STATE(call, struct inbox_call,
                          {call_owner(call), holder_of(call), clock_calendar_ms()});
}

static void on_written(struct call *call)
{
    const struct inbox_call *inbox_call = call->state;

    if (inbox_call->status == -EDQUOT)
        call_fail(call, ERROR_INBOX_FULL, "4096");
    else if (inbox_call->status == -ESTALE)
        call_fail(call, ERROR_ENTRY_NOT_HELD, entry_of(call)->key);
    else
        call_answer(call, call->response);
}

static int entry_add(struct database *database, struct call *call)
{
    struct inbox_call *inbox_call = call->state;
    PbAddEntryResponse *response = call->response = pb_add_entry_response_new(call->arena);

    inbox_call->status = database_inbox_add(database, &inbox_call->access, entry_of(call),
                                            call->arena, &response->entry);
    return inbox_call->status == -EDQUOT ? 0 : inbox_call->status;
}

void add_entry_handle(struct call *call)
{
    inbox_call_begin(call);
    call_write_store(call, entry_add, on_written);
}

static int entry_update(struct database *database, struct call *call)
{
    const PbUpdateEntryRequest *request = call->request;
    struct inbox_call *inbox_call = call->state;

    inbox_call->status =
        database_inbox_update(database, &inbox_call->access, request->entry, request->finish);
    return inbox_call->status == -ESTALE ? 0 : inbox_call->status;
}

void update_entry_handle(struct call *call)
{
    inbox_call_begin(call);
    call->response = pb_update_entry_response_new(call->arena);
    call_write_store(call, entry_update, on_written);
}

static int entries_claim(struct database *database, struct call *call)
{
    const PbClaimEntriesRequest *request = call->request;
    const struct inbox_call *inbox_call = call->state;
    struct index known = {0};

    for (size_t i = 0; i < request->n_known_keys; i++)
        if (index_find(&known, request->known_keys[i]) == NULL)
            index_add(&known, request->known_keys[i], request->known_keys[i]);
    call->response = pb_claim_entries_response_new(call->arena);

    int status = database_inbox_claim(database, &inbox_call->access, inbox_call->ended_ms);
    if (status == 0)
        status =
            database_inbox_list(database, &inbox_call->access, &known, call->arena, call->response);
    index_clear(&known, NULL);
    return status;
}

/* A holder renews its lease every few seconds, so only a claim that gives entries is audited. */
static void on_claimed(struct call *call)
{
    if (((const PbClaimEntriesResponse *)call->response)->n_entries > 0)
        audit_note(call->core->audit, call_audit_record(call, NULL));
    call_answer(call, call->response);
}

void claim_entries_handle(struct call *call)
{
    struct inbox_call *inbox_call = inbox_call_begin(call);

    /* Holders could not renew their leases while this broker was down, so they get time for it. */
    if (clock_steady_ms() - call->broker->started_ms > INBOX_LEASE_MS)
        inbox_call->ended_ms = inbox_call->access.now_ms;
    call_write_store(call, entries_claim, on_claimed);
}
