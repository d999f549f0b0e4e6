/* Stopping, releasing and listing held sandboxes. */
#include "authz/delegation.h"
#include "base/text.h"
#include "broker/held/calls.h"
#include "broker/held/tenancy.h"
#include "broker/held/upkeep.h"
#include "broker/store/engine.h"

#define PAGE_SIZE 1000

struct stopping {
    struct call *call;
    PbSandbox *sandbox;
};

static void on_saved(void *context, int status)
{
    const struct stopping *stopping = context;

    if (status < 0)
        call_fail(stopping->call, ERROR_STORE_UNAVAILABLE, "store");
    else
        call_answer(stopping->call, stopping->sandbox);
}

/* A repeated Release finds its own work, for as long as that is remembered. */
static struct tenancy *released_find(const struct call *call, const char *owner)
{
    const PbSandboxRequest *request = call->request;
    struct tenancy *tenancy;

    if (call->id != CALL_RELEASE || text_is_empty(request->idempotency_key))
        return NULL;
    TAILQ_FOREACH (tenancy, &call->broker->tenancies->all, link)
        if (tenancy->record->is_released && text_equal(tenancy->owner, owner) &&
            text_equal(tenancy->record->key, request->sandbox) &&
            text_equal(tenancy->record->settings->idempotency_key, request->idempotency_key))
            return tenancy;
    return NULL;
}

void stop_handle(struct call *call)
{
    const PbSandboxRequest *request = call->request;
    const char *owner = owner_of(call->principal, call->arena);
    struct stopping *stopping = arena_take(call->arena, sizeof(*stopping));
    struct tenancy *tenancy = released_find(call, owner);

    if (tenancy == NULL)
        tenancy = tenancy_find(call->broker, owner, request->sandbox);
    if (tenancy == NULL) {
        /* An upload that was never copied in has a key and no sandbox. */
        if (call->id == CALL_RELEASE)
            uploads_remove(call->broker, owner, request->sandbox);
        call_fail(call, ERROR_SANDBOX_NOT_FOUND, request->sandbox);
        return;
    }

    if (call->id == CALL_STOP) {
        upkeep_stop(tenancy);
    } else if (!tenancy->record->is_released) {
        tenancy->record->settings->idempotency_key =
            text_shorten(tenancy->arena, request->idempotency_key, 256);
        upkeep_release(tenancy);
    }
    *stopping = (struct stopping){call, tenancy_describe(tenancy, call->arena)};
    tenancy_save(tenancy, on_saved, stopping);
}

/* The store's thread fills this in the call's arena, which the loop leaves alone meanwhile. */
struct listing {
    struct call *call;
    const char *owner;
    struct sandbox_row *rows;
    size_t count;
};

static int page_read(struct database *database, void *context)
{
    struct listing *listing = context;
    const PbListSandboxesRequest *request = listing->call->request;

    listing->rows = NULL;
    listing->count = 0;
    return database_sandboxes_list(database, listing->owner, request->page_token, PAGE_SIZE,
                                   listing->call->arena, &listing->rows, &listing->count);
}

/* What this broker has in memory is newer than its rows. */
static void on_page_read(void *context, int status)
{
    const struct listing *listing = context;
    struct call *call = listing->call;
    PbListSandboxesResponse *page = pb_list_sandboxes_response_new(call->arena);

    if (status < 0) {
        call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
        return;
    }
    for (const struct sandbox_row *row = listing->rows; row < listing->rows + listing->count;
         row++) {
        const struct tenancy *tenancy = tenancy_find_id(call->broker, row->id);
        const PbTenancy *record = tenancy != NULL
                                      ? tenancy->record
                                      : message_unpack(call->arena, PB_TENANCY, row->record);

        if (record != NULL && !record->is_released)
            ARENA_APPEND(call->arena, page->sandboxes, page->n_sandboxes,
                         tenancy_describe_record(record, call->arena));
    }
    if (listing->count == PAGE_SIZE)
        page->next_page_token = (char *)listing->rows[PAGE_SIZE - 1].id;
    call_answer(call, page);
}

void list_sandboxes_handle(struct call *call)
{
    struct listing *listing = arena_take(call->arena, sizeof(*listing));

    *listing = (struct listing){call, owner_of(call->principal, call->arena)};
    store_submit(call->broker->store, &(struct errand){page_read, on_page_read, listing});
}
