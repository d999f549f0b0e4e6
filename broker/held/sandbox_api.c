/* Stopping, releasing and listing held sandboxes. */
#include "authz/delegation.h"
#include "authz/providers/roles.h"
#include "base/text.h"
#include "broker/held/calls.h"
#include "broker/held/sandbox_lifecycle.h"
#include "broker/held/sandbox_record.h"
#include "broker/store/engine.h"

#define PAGE_SIZE 1000
#define OWNER_BYTES_MAX 1024

struct stopping {
    struct call *call;
    PbSandbox *sandbox;
};

const char *call_sandbox_owner(const struct call *call)
{
    const PbSandboxRequest *request = call->request;
    bool gives_owner =
        (call->id == CALL_STOP || call->id == CALL_RELEASE) && !text_is_empty(request->owner);

    return gives_owner ? request->owner : owner_of(call->principal, call->arena);
}

static bool sandbox_is_anothers(const struct call *call)
{
    return !text_equal(call_sandbox_owner(call), owner_of(call->principal, call->arena));
}

static void route_require(struct call *call, const char *route)
{
    call->authz_request.permission = PERMISSION_ROUTE;
    call->authz_request.route = route;
}

int stop_prepare(struct call *call, struct error *error)
{
    if (sandbox_is_anothers(call))
        route_require(call, ROUTE_SANDBOXES_CONTROL_ANY);
    if (strlen(call_sandbox_owner(call)) > OWNER_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "owner", "1KiB",
                         "Give it as 'sandgate sandbox list --all' shows it");
    return 0;
}

/* The owner comes before the key, which may be long enough to fill the summary. */
void stop_describe(const void *request, PbAuditRecord *record, struct arena *arena)
{
    const PbSandboxRequest *given = request;
    const char *method = strrchr(record->method, '/') + 1;

    if (text_is_empty(given->owner))
        operation_describe(request, record, arena);
    else
        record->summary = text_shorten(
            arena, arena_format(arena, "%s --owner %s %s", method, given->owner, given->sandbox),
            SUMMARY_BYTES_MAX);
}

static void on_saved(void *context, int status)
{
    const struct stopping *stopping = context;

    if (status < 0)
        call_fail(stopping->call, ERROR_STORE_UNAVAILABLE, "store");
    else
        call_answer(stopping->call, stopping->sandbox);
}

/* A repeated Release finds its own work, for as long as that is remembered. */
static struct sandbox_record *released_find(const struct call *call, const char *owner)
{
    const PbSandboxRequest *request = call->request;
    struct sandbox_record *held;

    if (call->id != CALL_RELEASE || text_is_empty(request->idempotency_key))
        return NULL;
    TAILQ_FOREACH (held, &call->broker->sandbox_table->all, link)
        if (held->record->is_released && text_equal(held->owner, owner) &&
            text_equal(held->record->key, request->sandbox) &&
            text_equal(held->record->settings->idempotency_key, request->idempotency_key))
            return held;
    return NULL;
}

void stop_handle(struct call *call)
{
    const PbSandboxRequest *request = call->request;
    const char *owner = call_sandbox_owner(call);
    struct stopping *stopping = arena_take(call->arena, sizeof(*stopping));
    struct sandbox_record *held = released_find(call, owner);

    if (held == NULL)
        held = sandbox_record_find(call->broker, owner, request->sandbox);
    if (held == NULL) {
        /* An upload that was never copied in has a key and no sandbox. */
        if (call->id == CALL_RELEASE)
            uploads_remove(call->broker, owner, request->sandbox);
        if (sandbox_is_anothers(call))
            call_fail(call, ERROR_OTHERS_SANDBOX_NOT_FOUND, request->sandbox, owner);
        else
            call_fail(call, ERROR_SANDBOX_NOT_FOUND, request->sandbox);
        return;
    }

    if (call->id == CALL_STOP) {
        sandbox_lifecycle_stop(held);
    } else if (!held->record->is_released) {
        held->record->settings->idempotency_key =
            text_shorten(held->arena, request->idempotency_key, 256);
        sandbox_lifecycle_release(held);
    }
    *stopping = (struct stopping){call, sandbox_record_describe(held, call->arena)};
    sandbox_record_save(held, on_saved, stopping);
}

/* The store's thread fills this in the call's arena, which the loop leaves alone meanwhile. */
struct listing {
    struct call *call;
    const char *owner; /* NULL for everyone's. */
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
        const struct sandbox_record *held = sandbox_record_find_id(call->broker, row->id);
        const PbSandboxRecord *record =
            held != NULL ? held->record
                         : message_unpack(call->arena, PB_SANDBOX_RECORD, row->record);

        if (record != NULL && !record->is_released)
            ARENA_APPEND(call->arena, page->sandboxes, page->n_sandboxes,
                         sandbox_record_describe_stored(record, call->arena));
    }
    if (listing->count == PAGE_SIZE)
        page->next_page_token = (char *)listing->rows[PAGE_SIZE - 1].id;
    call_answer(call, page);
}

int list_sandboxes_prepare(struct call *call, struct error *error)
{
    if (((const PbListSandboxesRequest *)call->request)->all_owners)
        route_require(call, ROUTE_SANDBOXES_READ_ANY);
    return 0;
}

void list_sandboxes_describe(const void *request, PbAuditRecord *record, struct arena *arena)
{
    if (((const PbListSandboxesRequest *)request)->all_owners)
        record->summary = "List --all";
}

void list_sandboxes_handle(struct call *call)
{
    const PbListSandboxesRequest *request = call->request;
    struct listing *listing = arena_take(call->arena, sizeof(*listing));

    *listing = (struct listing){call, request->all_owners ? NULL : call_sandbox_owner(call)};
    store_submit(call->broker->store, &(struct store_operation){page_read, on_page_read, listing});
}
