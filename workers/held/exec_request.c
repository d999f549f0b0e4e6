#include "workers/held/exec_request.h"

#include <sys/param.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/digest.h"
#include "proto/wire.h"
#include "workers/task.h"

bool sandbox_id_is_valid(const char *id)
{
    size_t length = strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789_");

    return text_starts_with(id, "s_") && id[length] == '\0' && length < IDENTIFIER_SIZE;
}

static bool exec_request_is(const struct exec_request *request, enum call_id id)
{
    return operation_is(request->placement->operation, id);
}

bool exec_request_is_archival(const struct exec_request *request)
{
    return exec_request_is(request, CALL_CHECKPOINT) || exec_request_is(request, CALL_RESTORE) ||
           exec_request_is(request, CALL_FORK);
}

static int request_read(struct exec_request *request, Bytes packed, struct error *error)
{
    const MessageType *type = exec_request_is(request, CALL_FORK)      ? PB_FORK_REQUEST
                              : exec_request_is(request, CALL_RESTORE) ? PB_RESTORE_REQUEST
                                                                       : PB_SANDBOX_REQUEST;
    void *message = NULL;

    if (wire_decode(request->task->arena, type, packed, WIRE_REQUEST, &message, error) < 0)
        return -EINVAL;
    if (type == PB_SANDBOX_REQUEST)
        request->wanted_kept = ((const PbSandboxRequest *)message)->keep;
    else
        request->wanted_checkpoint = *(uint32_t *)message_member(message, "checkpoint");
    return 0;
}

/* What the request itself would put on the disk, apart from what a program writes. */
static uint64_t write_bytes_of(const struct exec_request *request, const PbJob *job)
{
    bool writes_request = exec_request_is(request, CALL_WRITE_FILE) ||
                          exec_request_is(request, CALL_UPLOAD) ||
                          exec_request_is(request, CALL_EDIT_FILE);
    uint64_t bytes = writes_request ? job->stdin_bytes.len : 0;

    for (size_t i = 0; i < job->n_files; i++) {
        const PbFile *file = job->files[i];

        bytes += MAX(
            file->chunked ? file->size : bytes_or_text(file->content_bytes, file->content).len, 1);
    }
    return bytes;
}

int exec_request_new(struct task *task, const PbAssignment *assignment, const PbJob *job,
                     const struct resolved_profile *resolved, struct exec_request **ret_request,
                     struct error *error)
{
    struct arena *arena = task->arena;
    struct exec_request *request = arena_take(arena, sizeof(*request));

    request->task = task;
    request->placement = message_copy(arena, assignment->placement);
    if (!sandbox_id_is_valid(request->placement->sandbox_id) ||
        request->placement->limits == NULL ||
        (exec_request_is(request, CALL_FORK) &&
         !sandbox_id_is_valid(request->placement->source_id)))
        return error_set(error, ERROR_INVALID_VALUE, "placement", "is not one that a broker makes",
                         "Check the broker's version");

    if (exec_request_is_archival(request) && request_read(request, job->stdin_bytes, error) < 0)
        return -EINVAL;

    request->parameters.layout =
        resolved->layout != NULL ? message_copy(arena, resolved->layout) : pb_layout_new(arena);
    request->parameters.limits = request->placement->limits;
    request->parameters.network = message_copy(arena, resolved->network);
    request->parameters.disk = (struct disk_parameters){request->parameters.limits->disk_mib * MIB,
                                                        request->placement->reserve_bytes};
    digest_of(bytes_of(assignment->owner, strlen(assignment->owner)),
              request->parameters.disk.owner_digest);
    task->run.order.write_bytes = write_bytes_of(request, job);
    task->run.order.writes_only_that =
        !text_is_empty(request->placement->operation) && !exec_request_is(request, CALL_EDIT_FILE);
    request->is_best_effort = assignment->best_effort;
    request->needs_archive =
        request->placement->checkpoints_first || exec_request_is_archival(request);
    *ret_request = request;
    return 0;
}

PbArchiveOrder *exec_request_order_archive(const struct exec_request *request,
                                           const char *sandbox_store_path, struct arena *arena)
{
    const PbPlacement *placement = request->placement;
    PbArchiveOrder *order = pb_archive_order_new(arena);
    char *own_folder = path_join(sandbox_store_path, placement->sandbox_id, arena);
    bool is_fork = exec_request_is(request, CALL_FORK);

    order->folder =
        is_fork ? path_join(sandbox_store_path, placement->source_id, arena) : own_folder;
    order->prunes_first = request->wanted_kept != 0;
    order->kept =
        MIN(placement->checkpoints_kept, order->prunes_first ? request->wanted_kept : UINT32_MAX);
    order->limit_bytes = request->parameters.disk.limit_bytes;
    order->reserve_bytes = request->parameters.disk.reserve_bytes;
    order->owner_digest = (char *)request->parameters.disk.owner_digest;
    order->precedes_deletion =
        exec_request_is(request, CALL_REMOVE_FILE) || exec_request_is(request, CALL_RESTORE);
    order->is_required = placement->checkpoints_first;
    if (request->parameters.layout->image != NULL)
        order->ids = request->parameters.layout->image->ids;
    order->checkpoint = request->wanted_checkpoint;
    order->restores_new = is_fork && order->checkpoint == 0;
    order->takes_checkpoint = placement->checkpoints_first || order->restores_new ||
                              exec_request_is(request, CALL_CHECKPOINT);
    if (is_fork || exec_request_is(request, CALL_RESTORE))
        order->target_folder = own_folder;
    return order;
}

int exec_request_adopt_archive(struct exec_request *request, const PbArchiveReport *report,
                               struct error *error)
{
    struct task *task = request->task;
    bool comes_first = request->placement->checkpoints_first;
    PbCheckpointResponse *response = pb_checkpoint_response_new(task->arena);

    request->needs_archive = false;
    if (report->lacks_checkpoint)
        return error_set(error, ERROR_CHECKPOINT_NOT_FOUND, "checkpoint");
    if (report->error_number == ENOENT && exec_request_is(request, CALL_FORK))
        return error_set(error, ERROR_SANDBOX_LOST, "sandbox");
    if (report->error_number == EDQUOT && (exec_request_is_archival(request) || !comes_first))
        return error_set(error, ERROR_SANDBOX_DISK_FULL, "disk");
    if (report->error_number != 0)
        return error_set(error,
                         comes_first && report->taken == 0 ? ERROR_CHECKPOINT_FIRST_FAILED
                                                           : ERROR_CHECKPOINT_FAILED,
                         "checkpoint", strerror((int)report->error_number));

    request->checkpoint = comes_first ? report->taken : 0;
    if (!exec_request_is_archival(request))
        return 0;

    response->checkpoint = report->restored != 0 ? report->restored : report->taken;
    response->oldest = report->oldest;
    Bytes packed = message_pack(task->arena, response);
    int status = fd_write_all(task->run.fds[JOB_FD_STDOUT], packed.data, packed.len);
    return status < 0 ? error_set(error, ERROR_OUTPUT_LOST, task->hold->job_id, strerror(-status))
                      : 0;
}
