#include "broker/api/methods.h"

#include "authz/providers/roles.h"
#include "base/log.h"
#include "broker/api/admin/handlers.h"
#include "broker/api/authz/queries.h"
#include "broker/api/images/handlers.h"
#include "broker/api/inbox/entries.h"
#include "broker/api/jobs/handlers.h"
#include "broker/api/sandboxes/handlers.h"
#include "broker/api/workers/handlers.h"
#include "proto/model/stream.h"

/* clang-format off */

/* These fill in a row's `fields`. Most requests have `on_behalf_of`, and those that change
 * something also have `idempotency_key`. */
#define FIELD(type, name) .fields.name = offsetof(type, name)
#define READS(type) FIELD(type, on_behalf_of)
#define CHANGES(type) READS(type), FIELD(type, idempotency_key)

#define POLLED .auditing = AUDITING_AS_READ

#define STARTS_JOB(handler, preparer, follower) \
    {handler, PERMISSION_JOB_START, .auditing = AUDITING_WITH_JOB, .prepare = (preparer)}, \
    .follow = (follower), .refuse_over_quota = admission_refuse

#define RUNS_PROGRAM(handler, follower) \
    STARTS_JOB(handler, job_prepare, follower), CHANGES(PbJob), FIELD(PbJob, sandbox), \
    FIELD(PbJob, profile), FIELD(PbJob, image), FIELD(PbJob, isolation), \
    .summarize = job_summarize, .answers_job_id = true

#define IN_SANDBOX(type) CHANGES(type), FIELD(type, sandbox), .summarize = operation_summarize

#define AT_PATH(type) FIELD(type, path), FIELD(type, must_exist)

#define OPERATION(name, type) \
    STARTS_JOB(submit_handle, operation_prepare, operation_follow), IN_SANDBOX(type), \
    .operation = OPERATION_##name

#define OPEN_ENDED_OPERATION(name, type) \
    STARTS_JOB(submit_handle, operation_prepare, submit_follow), IN_SANDBOX(type), \
    .operation = OPERATION_##name, .answers_job_id = true, .outlasts_answer = true

#define FILE_OPERATION(name, type, tool_name) \
    OPERATION(name, type), AT_PATH(type), .tool = (tool_name)

#define MAKES_IMAGE(name, type, preparer) \
    STARTS_JOB(submit_handle, preparer, submit_follow), CHANGES(type), \
    .operation = OPERATION_##name, .summarize = image_summarize, .answers_job_id = true, \
    .outlasts_answer = true

#define INBOX_CALL(handler, type, auditing) \
    {handler, PERMISSION_ROUTE, ROUTE_PRINCIPALS_DELEGATE, (auditing), inbox_prepare}, READS(type), \
    .summarize = inbox_summarize

#define WORKER_CALL(handler) \
    {handler, PERMISSION_WORKER, .auditing = AUDITING_AT_REGISTERING}, .outlasts_answer = true

const struct method methods[CALL_COUNT] = {
    [CALL_RUN] = {RUNS_PROGRAM(run_handle, run_follow), .attaches = true},
    [CALL_SUBMIT] = {RUNS_PROGRAM(submit_handle, submit_follow), .outlasts_answer = true},
    [CALL_STREAM] = {RUNS_PROGRAM(submit_handle, stream_follow), .attaches = true},
    [CALL_READ] = {{read_handle, PERMISSION_JOB_READ, POLLED},
        READS(PbReadRequest), FIELD(PbReadRequest, job_id), .outlasts_answer = true},
    [CALL_WATCH] = {{watch_handle, PERMISSION_JOB_READ},
        READS(PbReadRequest), FIELD(PbReadRequest, job_id)},
    [CALL_WRITE] = {{write_handle, PERMISSION_JOB_CONTROL},
        READS(PbWriteRequest), FIELD(PbWriteRequest, job_id), .outlasts_answer = true},
    [CALL_PUT_BLOB] = {{put_blob_handle, PERMISSION_SANDBOX, .prepare = put_blob_prepare},
        READS(PbPutBlobRequest)},
    [CALL_SIGNAL] = {{signal_handle, PERMISSION_JOB_CONTROL},
        CHANGES(PbSignalRequest), FIELD(PbSignalRequest, job_id)},
    [CALL_RESIZE] = {{resize_handle, PERMISSION_JOB_CONTROL},
        CHANGES(PbResizeRequest), FIELD(PbResizeRequest, job_id)},
    [CALL_CANCEL] = {{cancel_handle, PERMISSION_JOB_CONTROL},
        CHANGES(PbCancelRequest), FIELD(PbCancelRequest, job_id)},
    [CALL_GET] = {{get_handle, PERMISSION_JOB_READ, POLLED},
        READS(PbGetRequest), FIELD(PbGetRequest, job_id), .needs_no_output = true},
    [CALL_LIST] = {{list_handle, PERMISSION_JOB_READ, POLLED, .prepare = list_prepare},
        READS(PbListJobsRequest), .summarize = list_summarize},
    [CALL_LIST_LANGUAGES] = {{list_languages_handle, PERMISSION_SANDBOX},
        READS(PbListLanguagesRequest)},

    [CALL_ACQUIRE] = {OPERATION(ACQUIRE, PbAcquireRequest), .check = acquire_check,
        FIELD(PbAcquireRequest, profile), FIELD(PbAcquireRequest, image),
        FIELD(PbAcquireRequest, isolation)},
    [CALL_STOP] = {{stop_handle, PERMISSION_SANDBOX, .prepare = stop_prepare},
        IN_SANDBOX(PbSandboxRequest), FIELD(PbSandboxRequest, owner)},
    [CALL_RELEASE] = {{release_handle, PERMISSION_SANDBOX, .prepare = stop_prepare},
        IN_SANDBOX(PbSandboxRequest), FIELD(PbSandboxRequest, owner)},
    [CALL_LIST_SANDBOXES] = {
        {list_sandboxes_handle, PERMISSION_SANDBOX, POLLED, .prepare = list_sandboxes_prepare},
        READS(PbListSandboxesRequest), .summarize = list_sandboxes_summarize},
    [CALL_GET_SANDBOX] = {{get_sandbox_handle, PERMISSION_SANDBOX},
        IN_SANDBOX(PbGetSandboxRequest)},
    [CALL_UPDATE_SANDBOX] = {{update_sandbox_handle, PERMISSION_SANDBOX},
        IN_SANDBOX(PbUpdateSandboxRequest)},
    [CALL_PAUSE] = {{pause_handle, PERMISSION_SANDBOX}, IN_SANDBOX(PbPauseRequest)},
    [CALL_GET_ACCESS_TOKEN] = {{get_access_token_handle, PERMISSION_SANDBOX},
        IN_SANDBOX(PbGetSandboxRequest)},
    [CALL_MEASURE] = {OPERATION(MEASURE, PbGetSandboxRequest), .tool = TOOL_LIST_DIR},
    [CALL_CHECKPOINT] = {OPERATION(CHECKPOINT, PbSandboxRequest),
        .tool = TOOL_CHECKPOINT, .check = checkpoint_check},
    [CALL_RESTORE] = {OPERATION(RESTORE, PbRestoreRequest),
        .tool = TOOL_CHECKPOINT, .can_write = true, .check = restore_check},
    [CALL_FORK] = {OPERATION(FORK, PbForkRequest),
        FIELD(PbForkRequest, new_sandbox), .tool = TOOL_CHECKPOINT, .check = fork_check},
    [CALL_LIST_CHECKPOINTS] = {OPERATION(LIST_CHECKPOINTS, PbListCheckpointsRequest),
        .tool = TOOL_CHECKPOINT},
    [CALL_COMMIT] = {MAKES_IMAGE(COMMIT, PbCommitRequest, commit_prepare),
        FIELD(PbCommitRequest, sandbox), .tool = TOOL_CHECKPOINT},
    [CALL_CONNECT] = {OPEN_ENDED_OPERATION(CONNECT, PbConnectRequest),
        .tool = TOOL_FORWARD, .can_write = true, .check = connect_check},
    [CALL_CREATE_URL] = {{create_url_handle, PERMISSION_JOB_START, .prepare = create_url_prepare},
        IN_SANDBOX(PbCreateUrlRequest), .tool = TOOL_FORWARD, .can_write = true,
        .check = create_url_check},
    [CALL_READ_FILE] = {FILE_OPERATION(READ_FILE, PbReadFileRequest, TOOL_READ_FILE),
        .check = path_check},
    [CALL_TAIL] = {FILE_OPERATION(TAIL, PbTailRequest, TOOL_READ_FILE), .check = path_check},
    [CALL_WRITE_FILE] = {FILE_OPERATION(WRITE_FILE, PbWriteFileRequest, TOOL_WRITE_FILE),
        .can_write = true, .check = write_file_check},
    [CALL_EDIT_FILE] = {FILE_OPERATION(EDIT_FILE, PbEditFileRequest, TOOL_WRITE_FILE),
        .can_write = true, .check = edit_file_check},
    [CALL_REMOVE_FILE] = {FILE_OPERATION(REMOVE_FILE, PbRemoveFileRequest, TOOL_WRITE_FILE),
        .can_write = true, .check = path_check},
    [CALL_MAKE_DIR] = {FILE_OPERATION(MAKE_DIR, PbPathRequest, TOOL_WRITE_FILE),
        .can_write = true, .check = path_check},
    [CALL_MOVE_FILE] = {FILE_OPERATION(MOVE_FILE, PbMoveFileRequest, TOOL_WRITE_FILE),
        .can_write = true, .check = move_file_check},
    [CALL_STAT_FILE] = {FILE_OPERATION(STAT_FILE, PbPathRequest, TOOL_LIST_DIR),
        .check = path_check},
    [CALL_LIST_DIR] = {FILE_OPERATION(LIST_DIR, PbListDirRequest, TOOL_LIST_DIR),
        .check = list_dir_check},
    [CALL_GLOB] = {FILE_OPERATION(GLOB, PbGlobRequest, TOOL_GLOB), .check = glob_check},
    [CALL_GREP] = {FILE_OPERATION(GREP, PbGrepRequest, TOOL_GREP), .check = grep_check},
    [CALL_WATCH_DIR] = {OPEN_ENDED_OPERATION(WATCH_DIR, PbWatchDirRequest),
        AT_PATH(PbWatchDirRequest), .tool = TOOL_LIST_DIR, .check = watch_dir_check},
    [CALL_UPLOAD] = {{upload_handle, PERMISSION_UPLOAD, .prepare = upload_prepare},
        IN_SANDBOX(PbUploadRequest), AT_PATH(PbUploadRequest), .follow = operation_follow,
        .refuse_over_quota = admission_refuse, .operation = OPERATION_UPLOAD,
        .tool = TOOL_WRITE_FILE, .can_write = true},

    [CALL_ADD_IMAGE] = {MAKES_IMAGE(ADD_IMAGE, PbAddImageRequest, add_image_prepare),
        FIELD(PbAddImageRequest, profile)},
    [CALL_BUILD_IMAGE] = {MAKES_IMAGE(BUILD_IMAGE, PbBuildImageRequest, build_image_prepare),
        FIELD(PbBuildImageRequest, profile)},
    [CALL_LIST_IMAGES] = {
        {list_images_handle, PERMISSION_SANDBOX, POLLED, .prepare = list_images_prepare},
        READS(PbListImagesRequest), .summarize = image_summarize},
    [CALL_REMOVE_IMAGE] = {
        {remove_image_handle, PERMISSION_SANDBOX, .prepare = remove_image_prepare},
        READS(PbRemoveImageRequest), .summarize = image_summarize},

    [CALL_WHO_AM_I] = {{who_am_i_handle, PERMISSION_IDENTITY, POLLED}, READS(PbWhoAmIRequest)},
    [CALL_AUTHORIZE] = {{authorize_handle, PERMISSION_QUERY,
                         .auditing = AUDITING_BY_HANDLER, .prepare = authorize_prepare},
        READS(PbAuthorizeRequest), .summarize = authorize_summarize},
    [CALL_FILTER] = {{filter_handle, PERMISSION_QUERY, POLLED, .prepare = filter_prepare},
        READS(PbFilterRequest), .summarize = filter_summarize},

    [CALL_ADD_ENTRY] = {INBOX_CALL(add_entry_handle, PbAddEntryRequest, AUDITING_HERE)},
    [CALL_UPDATE_ENTRY] = {INBOX_CALL(update_entry_handle, PbUpdateEntryRequest, AUDITING_HERE)},
    [CALL_CLAIM_ENTRIES] = {
        INBOX_CALL(claim_entries_handle, PbClaimEntriesRequest, AUDITING_BY_HANDLER)},

    [CALL_CREATE_TOKEN] = {{create_token_handle, PERMISSION_ROUTE, ROUTE_TOKENS_WRITE},
        CHANGES(PbCreateTokenRequest), .summarize = create_token_summarize},
    [CALL_LIST_TOKENS] = {{list_tokens_handle, PERMISSION_ROUTE, ROUTE_TOKENS_READ},
        READS(PbListTokensRequest)},
    [CALL_REVOKE_TOKEN] = {{revoke_token_handle, PERMISSION_ROUTE, ROUTE_TOKENS_WRITE},
        CHANGES(PbRevokeTokenRequest), .summarize = revoke_token_summarize},
    [CALL_LIST_APPROVALS] = {
        {list_approvals_handle, PERMISSION_ROUTE, ROUTE_APPROVALS_DECIDE, POLLED},
        READS(PbListApprovalsRequest)},
    [CALL_GET_APPROVAL] = {{get_approval_handle, PERMISSION_ROUTE, ROUTE_APPROVALS_DECIDE},
        READS(PbGetApprovalRequest), FIELD(PbGetApprovalRequest, job_id)},
    [CALL_GRANT_APPROVAL] = {
        {grant_approval_handle, PERMISSION_ROUTE, ROUTE_APPROVALS_DECIDE, AUDITING_BY_HANDLER},
        CHANGES(PbDecideApprovalRequest), FIELD(PbDecideApprovalRequest, job_id)},
    [CALL_REJECT_APPROVAL] = {
        {reject_approval_handle, PERMISSION_ROUTE, ROUTE_APPROVALS_DECIDE, AUDITING_BY_HANDLER},
        CHANGES(PbDecideApprovalRequest), FIELD(PbDecideApprovalRequest, job_id)},
    [CALL_LIST_AUDIT] = {{list_audit_handle, PERMISSION_ROUTE, ROUTE_AUDIT_READ, POLLED},
        READS(PbListAuditRequest)},
    [CALL_RELOAD] = {{reload_handle, PERMISSION_ROUTE, ROUTE_POLICY_RELOAD},
        CHANGES(PbReloadRequest)},
    [CALL_GET_STATUS] = {{get_status_handle, PERMISSION_ROUTE, ROUTE_STATUS_READ, POLLED},
        READS(PbStatusRequest)},
    [CALL_GET_METRICS] = {{get_metrics_handle, PERMISSION_ROUTE, ROUTE_STATUS_READ, POLLED},
        READS(PbStatusRequest)},
    [CALL_LIST_WORKERS] = {{list_workers_handle, PERMISSION_ROUTE, ROUTE_STATUS_READ, POLLED},
        READS(PbListWorkersRequest)},
    [CALL_LIST_USAGE] = {{list_usage_handle, PERMISSION_ROUTE, ROUTE_JOBS_READ_ANY, POLLED},
        READS(PbListUsageRequest)},
    [CALL_DRAIN_WORKER] = {{drain_worker_handle, PERMISSION_ROUTE, ROUTE_WORKERS_DRAIN},
        CHANGES(PbDrainWorkerRequest), .summarize = drain_worker_summarize},

    [CALL_REGISTER] = {{register_handle, PERMISSION_WORKER},
        .choose_wire_mode = register_wire_mode, .outlasts_answer = true},
    [CALL_LEASE] = {WORKER_CALL(lease_handle)},
    [CALL_PULL] = {WORKER_CALL(pull_handle)},
    [CALL_APPEND] = {WORKER_CALL(append_handle)},
    /* A result lists the files that its job fetched. */
    [CALL_FINISH] = {WORKER_CALL(finish_handle), .extra_body_bytes = 2 * MANIFEST_BYTES_MAX},
    [CALL_MOVE_SANDBOX] = {WORKER_CALL(move_sandbox_handle)},
    [CALL_HEARTBEAT] = {WORKER_CALL(heartbeat_handle)},
};

/* clang-format on */

void methods_verify(void)
{
    for (enum call_id id = 0; id < CALL_COUNT; id++) {
        const struct stage *stage = &methods[id].stage;

        if (stage->handle == NULL || stage->permission == 0 ||
            (stage->permission == PERMISSION_ROUTE) != (stage->route != NULL)) {
            log_line("The call %s has no handler or no permission.", call_type_of(id)->name);
            abort();
        }
    }
}
