/* Stopping, releasing and listing held sandboxes. */
#include "authz/delegation.h"
#include "base/text.h"
#include "broker/held/calls.h"
#include "broker/held/tenancy.h"
#include "broker/held/upkeep.h"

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

void list_sandboxes_handle(struct call *call)
{
    const char *after = ((const PbSandboxesListRequest *)call->request)->page_token;
    const char *owner = owner_of(call->principal, call->arena);
    PbSandboxesListResponse *page = pb_sandboxes_list_response_new(call->arena);
    struct tenancy *tenancy = tenancy_find_id(call->broker, after);

    tenancy =
        tenancy != NULL ? TAILQ_NEXT(tenancy, link) : TAILQ_FIRST(&call->broker->tenancies->all);
    for (; tenancy != NULL && page->n_sandboxes < PAGE_SIZE; tenancy = TAILQ_NEXT(tenancy, link)) {
        if (tenancy->record->is_released || !text_equal(tenancy->owner, owner) ||
            strncmp(tenancy->id, after, IDENTIFIER_TIME_END) < 0)
            continue;
        ARENA_APPEND(call->arena, page->sandboxes, page->n_sandboxes,
                     tenancy_describe(tenancy, call->arena));
        if (page->n_sandboxes == PAGE_SIZE)
            page->next_page_token = tenancy->id;
    }
    call_answer(call, page);
}
