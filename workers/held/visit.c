#include "workers/held/visit.h"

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

static bool visit_is(const struct visit *visit, enum call_id id)
{
    return operation_is(visit->placement->operation, id);
}

bool visit_is_archival(const struct visit *visit)
{
    return visit_is(visit, CALL_CHECKPOINT) || visit_is(visit, CALL_RESTORE) ||
           visit_is(visit, CALL_FORK);
}

static int request_read(struct visit *visit, Bytes packed, struct error *error)
{
    const MessageType *type = visit_is(visit, CALL_FORK)      ? PB_FORK_REQUEST
                              : visit_is(visit, CALL_RESTORE) ? PB_RESTORE_REQUEST
                                                              : PB_SANDBOX_REQUEST;
    void *request = NULL;

    if (wire_decode(visit->task->arena, type, packed, WIRE_REQUEST, &request, error) < 0)
        return -EINVAL;
    if (type == PB_SANDBOX_REQUEST)
        visit->wanted_kept = ((const PbSandboxRequest *)request)->keep;
    else
        visit->wanted_checkpoint = *(uint32_t *)message_member(request, "checkpoint");
    return 0;
}

/* What the request itself would put on the disk, apart from what a program writes. */
static uint64_t write_bytes_of(const struct visit *visit, const PbJob *job)
{
    bool writes_request = visit_is(visit, CALL_WRITE_FILE) || visit_is(visit, CALL_UPLOAD) ||
                          visit_is(visit, CALL_EDIT_FILE);
    uint64_t bytes = writes_request ? job->stdin_bytes.len : 0;

    for (size_t i = 0; i < job->n_files; i++) {
        const PbFile *file = job->files[i];

        bytes += MAX(
            file->chunked ? file->size : bytes_or_text(file->content_bytes, file->content).len, 1);
    }
    return bytes;
}

int visit_new(struct task *task, const PbAssignment *assignment, const PbJob *job,
              const struct outfit *outfit, struct visit **ret_visit, struct error *error)
{
    struct arena *arena = task->arena;
    struct visit *visit = arena_take(arena, sizeof(*visit));

    visit->task = task;
    visit->placement = message_copy(arena, assignment->placement);
    if (!sandbox_id_is_valid(visit->placement->sandbox_id) || visit->placement->limits == NULL ||
        (visit_is(visit, CALL_FORK) && !sandbox_id_is_valid(visit->placement->source_id)))
        return error_set(error, ERROR_INVALID_VALUE, "placement", "is not one that a broker makes",
                         "Check the broker's version");

    if (visit_is_archival(visit) && request_read(visit, job->stdin_bytes, error) < 0)
        return -EINVAL;

    visit->terms.layout =
        outfit->layout != NULL ? message_copy(arena, outfit->layout) : pb_layout_new(arena);
    visit->terms.limits = visit->placement->limits;
    visit->terms.network = message_copy(arena, outfit->network);
    visit->terms.disk =
        (struct disk_terms){visit->terms.limits->disk_mib * MIB, visit->placement->reserve_bytes};
    digest_of(bytes_of(assignment->owner, strlen(assignment->owner)),
              visit->terms.disk.owner_digest);
    task->claim.order.write_bytes = write_bytes_of(visit, job);
    task->claim.order.writes_only_that =
        !text_is_empty(visit->placement->operation) && !visit_is(visit, CALL_EDIT_FILE);
    visit->is_best_effort = assignment->best_effort;
    visit->needs_archive = visit->placement->checkpoints_first || visit_is_archival(visit);
    *ret_visit = visit;
    return 0;
}

PbArchiveOrder *visit_order_archive(const struct visit *visit, const char *shelf_path,
                                    struct arena *arena)
{
    const PbPlacement *placement = visit->placement;
    PbArchiveOrder *order = pb_archive_order_new(arena);
    char *own_folder = path_join(shelf_path, placement->sandbox_id, arena);
    bool is_fork = visit_is(visit, CALL_FORK);

    order->folder = is_fork ? path_join(shelf_path, placement->source_id, arena) : own_folder;
    order->prunes_first = visit->wanted_kept != 0;
    order->kept =
        MIN(placement->checkpoints_kept, order->prunes_first ? visit->wanted_kept : UINT32_MAX);
    order->limit_bytes = visit->terms.disk.limit_bytes;
    order->reserve_bytes = visit->terms.disk.reserve_bytes;
    order->owner_digest = (char *)visit->terms.disk.owner_digest;
    order->precedes_deletion = visit_is(visit, CALL_REMOVE_FILE) || visit_is(visit, CALL_RESTORE);
    order->is_required = placement->checkpoints_first;
    if (visit->terms.layout->image != NULL)
        order->ids = visit->terms.layout->image->ids;
    order->checkpoint = visit->wanted_checkpoint;
    order->restores_new = is_fork && order->checkpoint == 0;
    order->takes_checkpoint =
        placement->checkpoints_first || order->restores_new || visit_is(visit, CALL_CHECKPOINT);
    if (is_fork || visit_is(visit, CALL_RESTORE))
        order->target_folder = own_folder;
    return order;
}

int visit_adopt_archive(struct visit *visit, const PbArchiveReport *report, struct error *error)
{
    struct task *task = visit->task;
    bool comes_first = visit->placement->checkpoints_first;
    PbCheckpointResponse *response = pb_checkpoint_response_new(task->arena);

    visit->needs_archive = false;
    if (report->lacks_checkpoint)
        return error_set(error, ERROR_CHECKPOINT_NOT_FOUND, "checkpoint");
    if (report->error_number == ENOENT && visit_is(visit, CALL_FORK))
        return error_set(error, ERROR_SANDBOX_LOST, "sandbox");
    if (report->error_number == EDQUOT && (visit_is_archival(visit) || !comes_first))
        return error_set(error, ERROR_SANDBOX_DISK_FULL, "disk");
    if (report->error_number != 0)
        return error_set(error,
                         comes_first && report->taken == 0 ? ERROR_CHECKPOINT_FIRST_FAILED
                                                           : ERROR_CHECKPOINT_FAILED,
                         "checkpoint", strerror((int)report->error_number));

    visit->checkpoint = comes_first ? report->taken : 0;
    if (!visit_is_archival(visit))
        return 0;

    response->checkpoint = report->restored != 0 ? report->restored : report->taken;
    response->oldest = report->oldest;
    Bytes packed = message_pack(task->arena, response);
    int status = fd_write_all(task->claim.fds[JOB_FD_STDOUT], packed.data, packed.len);
    return status < 0 ? error_set(error, ERROR_OUTPUT_LOST, task->hold->job_id, strerror(-status))
                      : 0;
}
