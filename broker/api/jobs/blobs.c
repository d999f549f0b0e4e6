/* Handles PutBlob, which stores test data once for all of a caller's jobs. */
#include "broker/store/tables/blobs.h"

#include "base/clock.h"
#include "base/units.h"
#include "broker/api/jobs/handlers.h"
#include "proto/codec/digest.h"
#include "proto/model/job.h"

struct blob_write {
    struct blob_row row;
    uint64_t owner_bytes_max;
    int refusal; /* This is -EDQUOT, -EBADMSG or 0. */
};

int put_blob_prepare(struct call *call, struct error *error)
{
    const PbPutBlobRequest *request = call->request;
    char limit[UNITS_TEXT_SIZE];

    if (!digest_is_valid(request->digest))
        return error_set(error, ERROR_INVALID_VALUE, "digest", "is not a SHA-256",
                         "Give 64 lower-case hexadecimal digits");
    if (request->size > BLOB_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "size", units_format_size(BLOB_BYTES_MAX, limit),
                         "Split the case");
    if (request->offset > request->size || request->data.len > request->size - request->offset)
        return error_set(error, ERROR_INVALID_VALUE, "data", "goes past the blob's size",
                         "Give the size of the whole blob in 'size'");
    return 0;
}

static int blob_save(struct database *database, struct call *call)
{
    const PbPutBlobRequest *request = call->request;
    struct blob_write *write = call->state;
    struct blob_row *row = &write->row;

    int status = database_blob_begin(database, row, request->size, write->owner_bytes_max);
    if (status == 0 && request->offset == row->received && request->size == row->size &&
        (request->data.len > 0 || row->size == 0))
        status = database_blob_append(database, row, request->data);
    write->refusal = status == -EDQUOT || status == -EBADMSG ? status : 0;
    return write->refusal < 0 ? 0 : status;
}

static void on_saved(struct call *call)
{
    const struct blob_write *write = call->state;
    PbWriteResponse *response = pb_write_response_new(call->arena);
    char limit[UNITS_TEXT_SIZE];
    struct error error;

    response->next_offset = write->row.received;
    response->closed = write->row.received == write->row.size;
    if (write->refusal == -EBADMSG) {
        call_fail(call, ERROR_INVALID_VALUE, "digest",
                  "is not the SHA-256 of the data that was sent",
                  "Send it again, when nothing is writing to its file");
    } else if (write->refusal == -EDQUOT) {
        error_set(&error, ERROR_BLOBS_FULL, units_format_size(write->owner_bytes_max, limit));
        call_deny(call, "bounds.blobs", &error);
    } else {
        call_answer(call, response);
    }
}

void put_blob_handle(struct call *call)
{
    const PbPutBlobRequest *request = call->request;
    const struct bounds *bounds = core_bounds(call->core);

    if (!core_has_disk_room(call->core, bounds->reserve_bytes)) {
        call_fail(call, ERROR_DISK_LOW, "bounds.reserve");
        return;
    }
    CALL_SET_STATE(call, struct blob_write,
                   {call_owner(call), request->digest, clock_calendar_ms()}, bounds->blob_bytes);
    call_write_store(call, blob_save, on_saved);
}
