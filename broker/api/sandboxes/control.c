/* Handles Stop, Pause, Release and List for held sandboxes. */
#include "authz/providers/roles.h"
#include "base/text.h"
#include "broker/api/sandboxes/handlers.h"
#include "broker/held/lifecycle.h"
#include "broker/store/tables/sandboxes.h"

#define PAGE_SIZE 1000
/* A page ends once it is larger than this. */
#define PAGE_BYTES (800 * KIB)
#define OWNER_BYTES_MAX 1024

struct listing {
    const char *owner; /* NULL for everyone's sandboxes. */
    struct sandbox_row *rows;
    size_t count;
};

static bool sandbox_is_anothers(const struct call *call)
{
    return !text_equal(call_sandbox_owner(call), call_owner(call));
}

int stop_prepare(struct call *call, struct error *error)
{
    if (sandbox_is_anothers(call))
        call_require_route(call, ROUTE_SANDBOXES_CONTROL_ANY);
    if (strlen(call_sandbox_owner(call)) > OWNER_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "owner", "1KiB",
                         "Give it as 'sandgate sandbox list --all' shows it");
    return 0;
}

static struct sandbox *named_find(const struct call *call)
{
    struct sandbox *sandbox =
        sandbox_find(&call->broker->sandboxes, call_sandbox_owner(call), CALL_TEXT(call, sandbox));

    return sandbox != NULL && principal_reaches(call->principal, sandbox->id) ? sandbox : NULL;
}

struct sandbox *call_require_sandbox(struct call *call)
{
    struct sandbox *sandbox = named_find(call);

    if (sandbox == NULL && sandbox_is_anothers(call))
        call_fail(call, ERROR_OTHERS_SANDBOX_NOT_FOUND, CALL_TEXT(call, sandbox),
                  call_sandbox_owner(call));
    else if (sandbox == NULL)
        call_fail(call, ERROR_SANDBOX_NOT_FOUND, CALL_TEXT(call, sandbox));
    return sandbox;
}

void call_answer_sandbox(struct call *call, struct sandbox *sandbox)
{
    call->response = sandbox_describe(sandbox->id, sandbox->record, call->arena);
    sandbox_save(sandbox, call_answer_when_stored, call);
}

void stop_handle(struct call *call)
{
    struct sandbox *sandbox = call_require_sandbox(call);

    if (sandbox == NULL)
        return;
    if (((const PbSandboxRequest *)call->request)->kill)
        sandbox_kill(sandbox);
    else
        sandbox_stop(sandbox);
    call_answer_sandbox(call, sandbox);
}

void pause_handle(struct call *call)
{
    struct sandbox *sandbox = call_require_sandbox(call);

    if (sandbox == NULL)
        return;
    sandbox_pause(sandbox, ((const PbPauseRequest *)call->request)->stop);
    call_answer_sandbox(call, sandbox);
}

/* Finds the sandbox that an earlier Release with the same idempotency key released. */
static struct sandbox *released_find(const struct call *call)
{
    const PbSandboxRequest *request = call->request;
    const char *owner = call_sandbox_owner(call);
    struct sandbox *sandbox;

    if (text_is_empty(request->idempotency_key))
        return NULL;
    TAILQ_FOREACH (sandbox, &call->broker->sandboxes.all, link)
        if (sandbox->record->is_released && text_equal(sandbox->owner, owner) &&
            text_equal(sandbox->record->key, request->sandbox) &&
            text_equal(sandbox->record->settings->idempotency_key, request->idempotency_key))
            return sandbox;
    return NULL;
}

void release_handle(struct call *call)
{
    const PbSandboxRequest *request = call->request;
    struct sandbox *sandbox = released_find(call);

    /* An upload that was never copied in has a key but no sandbox. */
    if (sandbox == NULL && named_find(call) == NULL)
        sandbox_uploads_remove(call->core, call_sandbox_owner(call), request->sandbox);
    if (sandbox == NULL && (sandbox = call_require_sandbox(call)) != NULL) {
        sandbox->record->settings->idempotency_key =
            text_shorten(sandbox->arena, request->idempotency_key, 256);
        sandbox_release(sandbox);
    }
    if (sandbox != NULL)
        call_answer_sandbox(call, sandbox);
}

static int page_read(struct database *database, struct call *call)
{
    struct listing *listing = call->state;
    const PbListSandboxesRequest *request = call->request;

    listing->rows = NULL;
    listing->count = 0;
    return database_sandboxes_list(database, listing->owner, request->page_token, PAGE_SIZE,
                                   call->arena, &listing->rows, &listing->count);
}

/* A record in this broker's memory is preferred to its row, because it is newer. */
static void on_page_read(struct call *call)
{
    const struct listing *listing = call->state;
    PbListSandboxesResponse *page = pb_list_sandboxes_response_new(call->arena);
    size_t page_bytes = 0;
    size_t count = 0;

    while (count < listing->count && page_bytes < PAGE_BYTES) {
        const struct sandbox_row *row = &listing->rows[count++];
        const struct sandbox *sandbox = sandbox_find_id(&call->broker->sandboxes, row->id);
        const PbSandboxRecord *record =
            sandbox != NULL ? sandbox->record
                            : message_unpack(call->arena, PB_SANDBOX_RECORD, row->record);

        if (record == NULL || record->is_released)
            continue;

        PbSandbox *description = sandbox_describe(row->id, record, call->arena);
        page_bytes += message_size(description);
        ARENA_APPEND(call->arena, page->sandboxes, page->n_sandboxes, description);
    }
    if (count == PAGE_SIZE || count < listing->count)
        page->next_page_token = (char *)listing->rows[count - 1].id;
    call_answer(call, page);
}

static bool call_lists_all(const struct call *call)
{
    return ((const PbListSandboxesRequest *)call->request)->all_owners;
}

int list_sandboxes_prepare(struct call *call, struct error *error)
{
    if (call_lists_all(call))
        call_require_route(call, ROUTE_SANDBOXES_READ_ANY);
    return 0;
}

const char *list_sandboxes_summarize(const struct call *call)
{
    return call_lists_all(call) ? "List --all" : "";
}

void list_sandboxes_handle(struct call *call)
{
    CALL_SET_STATE(call, struct listing, call_lists_all(call) ? NULL : call_owner(call));
    call_read_store(call, page_read, on_page_read);
}
