/* Upload has two stages. Keeping the file at the broker needs only the tool "upload". Copying it
 * into the sandbox goes to the gate again, as a WriteFile would, and may be refused on its own. */
#include <limits.h>

#include "authz/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "broker/held/calls.h"
#include "broker/jobs/calls.h"
#include "broker/jobs/request.h"
#include "broker/methods.h"

struct keeping {
    struct call *call;
    struct upload_row row;
    bool is_from_store;
    bool has_succeeded;
};

struct removal {
    struct arena *arena;
    struct upload_row row;
};

int upload_prepare(struct call *call, struct error *error)
{
    const PbUploadRequest *request = call->request;

    if (text_is_empty(request->sandbox) || text_is_empty(request->path))
        return error_set(error, ERROR_INVALID_VALUE,
                         text_is_empty(request->path) ? "path" : "sandbox", "is missing",
                         "Give it a value");
    if (strlen(request->sandbox) > SANDBOX_KEY_BYTES_MAX || strlen(request->path) >= PATH_MAX)
        return error_set(error, ERROR_TOO_LARGE, "sandbox or path", "256B and 4KiB", "Shorten it");
    if (!!request->stored + !text_is_empty(request->content) + (request->content_bytes.len > 0) > 1)
        return error_set(error, ERROR_INVALID_VALUE, "content", "is given in more than one way",
                         "Keep one of content, content_bytes and stored");
    return 0;
}

void upload_answer(struct call *call, const struct error *reason)
{
    const PbUploadRequest *request = call->request;
    PbUploadResponse *response = pb_upload_response_new(call->arena);

    response->size = request->content_bytes.len;
    response->synced = reason == NULL;
    if (reason != NULL)
        response->reason = error_to_message(reason, call->arena);
    call_answer(call, response);
}

static int row_keep(struct database *database, void *context)
{
    struct keeping *keeping = context;
    int status = keeping->is_from_store
                     ? database_upload_load(database, &keeping->row, keeping->call->arena)
                     : database_upload_save(database, &keeping->row);

    keeping->has_succeeded = status == 0;
    return status == -ENOENT || status == -EDQUOT ? 0 : status;
}

static void on_kept(void *context, int status)
{
    const struct keeping *keeping = context;
    struct call *call = keeping->call;
    PbUploadRequest *request = call->request;
    char limit[UNITS_TEXT_SIZE];
    struct error error;

    if (status < 0) {
        call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
    } else if (!keeping->has_succeeded && keeping->is_from_store) {
        call_fail(call, ERROR_UPLOAD_NOT_FOUND, request->path);
    } else if (!keeping->has_succeeded) {
        error_set(&error, ERROR_UPLOADS_FULL,
                  units_format_size(keeping->row.owner_bytes_max, limit));
        call_deny(call, "bounds.uploads", &error);
    } else {
        request->content = "";
        request->content_bytes = keeping->row.content;
        request->stored = false;
        call->refuse_softly = upload_answer;
        call_continue(call, &(struct method){submit_handle, PERMISSION_JOB_START,
                                             .auditing = AUDITING_WITH_JOB,
                                             .prepare = operation_prepare});
    }
}

void upload_handle(struct call *call)
{
    const PbUploadRequest *request = call->request;
    struct keeping *keeping = arena_take(call->arena, sizeof(*keeping));

    keeping->call = call;
    keeping->is_from_store = request->stored;
    keeping->row = (struct upload_row){
        .owner = owner_of(call->principal, call->arena),
        .key = request->sandbox,
        .path = request->path,
        .content = bytes_or_text(request->content_bytes, request->content),
        .at_ms = clock_calendar_ms(),
        .owner_bytes_max = call->broker->authority.policy->bounds.upload_bytes,
    };
    store_submit(call->broker->store, &(struct store_operation){row_keep, on_kept, keeping,
                                                                .is_durable = !request->stored});
}

static int rows_remove(struct database *database, void *context)
{
    return database_uploads_remove(database, &((const struct removal *)context)->row);
}

static void on_removed(void *context, int status)
{
    arena_free(((struct removal *)context)->arena);
}

void uploads_remove(struct broker *broker, const char *owner, const char *key)
{
    struct arena *arena = arena_new();
    struct removal *removal = arena_take(arena, sizeof(*removal));

    *removal = (struct removal){arena, {arena_string(arena, owner), arena_string(arena, key)}};
    store_submit(broker->store, &(struct store_operation){rows_remove, on_removed, removal});
}
