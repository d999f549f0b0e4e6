#include "workers/held/visit.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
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

int visit_new(struct task *task, const PbAssignment *assignment, const PbJob *job,
              const struct outfit *outfit, struct visit **ret_visit, struct error *error)
{
    struct arena *arena = task->arena;
    struct visit *visit = arena_take(arena, sizeof(*visit));
    void *request = NULL;

    visit->task = task;
    visit->placement = message_copy(arena, assignment->placement);
    if (!sandbox_id_is_valid(visit->placement->sandbox_id) || visit->placement->limits == NULL ||
        (visit_is(visit, CALL_FORK) && !sandbox_id_is_valid(visit->placement->source_id)))
        return error_set(error, ERROR_INVALID_VALUE, "placement", "is not one that a broker makes",
                         "Check the broker's version");

    if (visit_is(visit, CALL_RESTORE) || visit_is(visit, CALL_FORK)) {
        if (wire_decode(arena, visit_is(visit, CALL_FORK) ? PB_FORK_REQUEST : PB_RESTORE_REQUEST,
                        job->stdin_bytes, WIRE_REQUEST, &request, error) < 0)
            return -EINVAL;
        visit->wanted_checkpoint = *(uint32_t *)message_member(request, "checkpoint");
    }

    visit->terms.layout =
        outfit->layout != NULL ? message_copy(arena, outfit->layout) : pb_layout_new(arena);
    visit->terms.limits = visit->placement->limits;
    visit->terms.network = message_copy(arena, outfit->network);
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
    order->kept = placement->checkpoints_kept;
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
