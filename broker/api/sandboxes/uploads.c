/* Upload has two stages. The first stores the file at the broker, and needs only the tool "upload".
 * The second copies it into the sandbox. That goes to the gate again, as a WriteFile would, and may
 * be refused on its own. */
#include <limits.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "broker/api/jobs/handlers.h"
#include "broker/api/sandboxes/handlers.h"
#include "broker/job/request.h"
#include "broker/rpc/dispatch.h"
#include "broker/store/tables/sandboxes.h"

struct upload {
    struct upload_row row;
    bool has_succeeded;
};

int upload_prepare(struct call *call, struct error *error)
{
    const PbUploadRequest *request = call->request;

    if (path_check(call, error) < 0 || field_require("sandbox", request->sandbox, error) < 0)
        return -EINVAL;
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

static void copy_start(struct call *call, Bytes content)
{
    PbUploadRequest *request = call->request;

    request->content = "";
    request->content_bytes = content;
    request->stored = false;
    call->on_refusal = upload_answer;
    call_continue(call,
                  &(struct stage){submit_handle, PERMISSION_JOB_START,
                                  .auditing = AUDITING_WITH_JOB, .prepare = operation_prepare});
}

static int row_load(struct database *database, struct call *call)
{
    struct upload *upload = call->state;
    int status = database_upload_load(database, &upload->row, call->arena);

    upload->has_succeeded = status == 0;
    return status == -ENOENT ? 0 : status;
}

static void on_loaded(struct call *call)
{
    const struct upload *upload = call->state;

    if (upload->has_succeeded)
        copy_start(call, upload->row.content);
    else
        call_fail(call, ERROR_UPLOAD_NOT_FOUND, upload->row.path);
}

static int row_save(struct database *database, struct call *call)
{
    struct upload *upload = call->state;
    int status = database_upload_save(database, &upload->row);

    upload->has_succeeded = status == 0;
    return status == -EDQUOT ? 0 : status;
}

static void on_saved(struct call *call)
{
    const struct upload *upload = call->state;
    char limit[UNITS_TEXT_SIZE];
    struct error error;

    if (upload->has_succeeded) {
        copy_start(call, upload->row.content);
        return;
    }
    error_set(&error, ERROR_UPLOADS_FULL, units_format_size(upload->row.owner_bytes_max, limit));
    call_deny(call, "bounds.uploads", &error);
}

void upload_handle(struct call *call)
{
    const PbUploadRequest *request = call->request;
    struct upload_row row = {
        .owner = call_owner(call),
        .key = request->sandbox,
        .path = request->path,
        .content = bytes_or_text(request->content_bytes, request->content),
        .at_ms = clock_calendar_ms(),
        .owner_bytes_max = core_bounds(call->core)->upload_bytes,
    };

    CALL_SET_STATE(call, struct upload, row);
    if (request->stored)
        call_read_store(call, row_load, on_loaded);
    else
        call_write_store(call, row_save, on_saved);
}
