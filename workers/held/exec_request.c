#include "workers/held/exec_request.h"

#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/codec/digest.h"
#include "proto/codec/wire.h"

bool exec_request_is_archival(const struct exec_request *request)
{
    return operation_type_of(request->operation)->works_while_stopped;
}

/* Copies what the operation's request says about checkpoints. */
static void checkpoint_choose(const struct exec_request *request, PbArchiveOrder *order)
{
    const PbSandboxRequest *checkpoint = request->operation_request;
    const PbRestoreRequest *restore = request->operation_request;
    const PbForkRequest *fork = request->operation_request;

    if (request->operation == OPERATION_CHECKPOINT) {
        order->name = checkpoint->name;
        order->drop_names = checkpoint->drop_names;
        order->n_drop_names = checkpoint->n_drop_names;
    } else if (request->operation == OPERATION_RESTORE) {
        order->checkpoint = restore->checkpoint;
        order->name = restore->name;
    } else if (request->operation == OPERATION_FORK) {
        order->checkpoint = fork->checkpoint;
        order->name = fork->name;
        order->copies = fork->copy;
    }
}

/* Returns how many bytes the request's own files or content would write. A program may write
 * more. */
static uint64_t write_bytes_of(const struct exec_request *request, const PbJob *job)
{
    bool writes_request =
        request->operation == OPERATION_WRITE_FILE || request->operation == OPERATION_UPLOAD ||
        request->operation == OPERATION_MAKE_DIR || request->operation == OPERATION_MOVE_FILE ||
        request->operation == OPERATION_EDIT_FILE;
    uint64_t bytes = writes_request ? job->stdin_bytes.len : 0;

    for (size_t i = 0; i < job->n_files; i++) {
        const PbFile *file = job->files[i];

        bytes += MAX(
            file->chunked ? file->size : bytes_or_text(file->content_bytes, file->content).len, 1);
    }
    return bytes;
}

static void rights_digest_fill(struct exec_request *request)
{
    char *digest = request->parameters.rights_digest;

    digest_of(request->run->assignment->profile, digest);

    const char *rights =
        arena_format(request->run->arena, "%s %u", digest, request->placement->process_generation);
    digest_of(bytes_of(rights, strlen(rights)), digest);
}

int exec_request_init(struct exec_request *request, const struct resolved_profile *resolved,
                      struct error *error)
{
    struct run *run = request->run;
    struct arena *arena = run->arena;
    const PbAssignment *assignment = run->assignment;

    request->placement = assignment->placement;
    if (!sandbox_id_is_valid(request->placement->sandbox_id) ||
        request->placement->limits == NULL ||
        (request->operation == OPERATION_FORK &&
         !sandbox_id_is_valid(request->placement->source_id)))
        return error_set(error, ERROR_INVALID_VALUE, "placement", "is not one that a broker makes",
                         "Check the broker's version");

    request->parameters.layout =
        resolved->layout != NULL ? message_copy(arena, resolved->layout) : pb_layout_new(arena);
    request->bound_secrets = bound_secrets_copy(&resolved->bound_secrets, arena);
    request->parameters.limits = request->placement->limits;
    request->parameters.network = message_copy(arena, resolved->network);
    request->parameters.disk = (struct disk_parameters){request->parameters.limits->disk_mib * MIB,
                                                        request->placement->reserve_bytes};
    digest_of(bytes_of(assignment->owner, strlen(assignment->owner)),
              request->parameters.disk.owner_digest);
    rights_digest_fill(request);
    run->write_bytes = write_bytes_of(request, run->job);
    run->writes_only_that =
        request->operation != OPERATION_NONE && request->operation != OPERATION_EDIT_FILE;
    request->needs_archive =
        request->placement->checkpoints_first || exec_request_is_archival(request);
    return 0;
}

PbArchiveOrder *exec_request_order_archive(const struct exec_request *request,
                                           const char *sandbox_store_path, struct arena *arena)
{
    const PbPlacement *placement = request->placement;
    PbArchiveOrder *order = pb_archive_order_new(arena);
    char *own_folder = path_join(sandbox_store_path, placement->sandbox_id, arena);
    uint32_t kept = request->operation == OPERATION_CHECKPOINT
                        ? ((const PbSandboxRequest *)request->operation_request)->keep
                        : 0;
    bool is_fork = request->operation == OPERATION_FORK;

    order->folder =
        is_fork ? path_join(sandbox_store_path, placement->source_id, arena) : own_folder;
    order->prunes_first = kept != 0;
    order->kept = MIN(placement->checkpoints_kept, order->prunes_first ? kept : UINT32_MAX);
    order->limit_bytes = request->parameters.disk.limit_bytes;
    order->reserve_bytes = request->parameters.disk.reserve_bytes;
    order->owner_digest = (char *)request->parameters.disk.owner_digest;
    order->precedes_deletion =
        request->operation == OPERATION_REMOVE_FILE || request->operation == OPERATION_RESTORE;
    order->is_required = placement->checkpoints_first;
    if (request->parameters.layout->image != NULL)
        order->ids = request->parameters.layout->image->ids;
    order->keeps_processes =
        (is_fork && !placement->was_killed) || request->operation == OPERATION_CHECKPOINT;
    order->lists = request->operation == OPERATION_LIST_CHECKPOINTS;
    checkpoint_choose(request, order);
    order->restores_new = is_fork && order->checkpoint == 0 && text_is_empty(order->name);
    order->takes_checkpoint =
        placement->checkpoints_first || order->restores_new ||
        (request->operation == OPERATION_CHECKPOINT && order->n_drop_names == 0);
    if (is_fork || request->operation == OPERATION_RESTORE)
        order->target_folder = own_folder;
    return order;
}

static const void *archive_response_of(const PbArchiveReport *report, struct arena *arena)
{
    PbCheckpointResponse *response = pb_checkpoint_response_new(arena);

    if (report->listing != NULL)
        return report->listing;
    response->checkpoint = report->restored != 0 ? report->restored : report->taken;
    response->oldest = report->oldest;
    response->processes_not_saved = report->processes_not_saved;
    for (size_t i = 0; i < report->n_names; i++) {
        PbCheckpointResponseNamesEntry *entry =
            message_new(arena, PB_CHECKPOINT_RESPONSE_NAMES_ENTRY);

        entry->key = report->names[i]->name;
        entry->value = report->names[i]->number;
        ARENA_APPEND(arena, response->names, response->n_names, entry);
    }
    return response;
}

int exec_request_adopt_archive(struct exec_request *request, const PbArchiveReport *report,
                               struct error *error)
{
    struct run *run = request->run;
    bool comes_first = request->placement->checkpoints_first;

    request->needs_archive = false;
    if (report->lacks_checkpoint)
        return error_set(error,
                         report->is_empty ? ERROR_CHECKPOINT_NONE : ERROR_CHECKPOINT_NOT_FOUND,
                         "checkpoint");
    if (report->has_too_many_names)
        return error_set(error, ERROR_TOO_LARGE, "names", "100",
                         "Take some checkpoints' names away with --drop");
    if (report->error_number == ENOENT && request->operation == OPERATION_FORK)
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

    Bytes packed = message_pack(run->arena, archive_response_of(report, run->arena));
    int status = fd_write_all(run->fds[RUN_STDOUT], packed.data, packed.len);
    return status < 0 ? error_set(error, ERROR_OUTPUT_LOST, "checkpoint", strerror(-status)) : 0;
}
