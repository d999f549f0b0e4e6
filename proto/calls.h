/* calls.h: Lists the name and message types of every call, which protobuf-c's descriptors do not
 * give in a usable form. A test compares this list with the services in the .proto files. */
#pragma once
#include "proto/schema.h"

#define CALL_PACKAGE "sandgate.v1."

/* A worker and its broker must have the same protocol version. */
#define WORKER_PROTOCOL_VERSION 2

/* No call waits longer than this unless it is safe to repeat, because stock NNG clients resend a
 * request after 60 s. */
#define CALL_WAIT_MAX_MS 30000

/* The broker reads requests up to this size, so that it can say which limit an oversized one
 * exceeds. Beyond it, NNG closes the connection and evhttp answers with a bare 413. It is larger
 * than the highest value of bounds.message. */
#define CALL_READ_BYTES_MAX ((size_t)96 << 20)

#define CALL_LIST(X)                                                                               \
    X(RUN, "Jobs/Run", PB_JOB, PB_RESULT)                                                          \
    X(SUBMIT, "Jobs/Submit", PB_JOB, PB_PROGRESS)                                                  \
    X(READ, "Jobs/Read", PB_READ_REQUEST, PB_PROGRESS)                                             \
    X(STREAM, "Jobs/Stream", PB_JOB, PB_PROGRESS)                                                  \
    X(WATCH, "Jobs/Watch", PB_READ_REQUEST, PB_PROGRESS)                                           \
    X(WRITE, "Jobs/Write", PB_WRITE_REQUEST, PB_WRITE_RESPONSE)                                    \
    X(PUT_BLOB, "Jobs/PutBlob", PB_PUT_BLOB_REQUEST, PB_WRITE_RESPONSE)                            \
    X(SIGNAL, "Jobs/Signal", PB_SIGNAL_REQUEST, PB_JOB_STATUS)                                     \
    X(RESIZE, "Jobs/Resize", PB_RESIZE_REQUEST, PB_JOB_STATUS)                                     \
    X(CANCEL, "Jobs/Cancel", PB_CANCEL_REQUEST, PB_JOB_STATUS)                                     \
    X(GET, "Jobs/Get", PB_GET_REQUEST, PB_JOB_STATUS)                                              \
    X(LIST, "Jobs/List", PB_LIST_JOBS_REQUEST, PB_LIST_JOBS_RESPONSE)                              \
    X(LIST_LANGUAGES, "Jobs/ListLanguages", PB_LIST_LANGUAGES_REQUEST, PB_LIST_LANGUAGES_RESPONSE) \
    X(ACQUIRE, "Sandboxes/Acquire", PB_ACQUIRE_REQUEST, PB_SANDBOX)                                \
    X(STOP, "Sandboxes/Stop", PB_SANDBOX_REQUEST, PB_SANDBOX)                                      \
    X(RELEASE, "Sandboxes/Release", PB_SANDBOX_REQUEST, PB_SANDBOX)                                \
    X(LIST_SANDBOXES, "Sandboxes/List", PB_LIST_SANDBOXES_REQUEST, PB_LIST_SANDBOXES_RESPONSE)     \
    X(GET_SANDBOX, "Sandboxes/Get", PB_GET_SANDBOX_REQUEST, PB_SANDBOX)                            \
    X(UPDATE_SANDBOX, "Sandboxes/Update", PB_UPDATE_SANDBOX_REQUEST, PB_SANDBOX)                   \
    X(PAUSE, "Sandboxes/Pause", PB_PAUSE_REQUEST, PB_SANDBOX)                                      \
    X(GET_ACCESS_TOKEN, "Sandboxes/GetAccessToken", PB_GET_SANDBOX_REQUEST, PB_ACCESS_TOKEN)       \
    X(MEASURE, "Sandboxes/Measure", PB_GET_SANDBOX_REQUEST, PB_SANDBOX_USAGE)                      \
    X(CHECKPOINT, "Sandboxes/Checkpoint", PB_SANDBOX_REQUEST, PB_CHECKPOINT_RESPONSE)              \
    X(RESTORE, "Sandboxes/Restore", PB_RESTORE_REQUEST, PB_CHECKPOINT_RESPONSE)                    \
    X(FORK, "Sandboxes/Fork", PB_FORK_REQUEST, PB_SANDBOX)                                         \
    X(LIST_CHECKPOINTS, "Sandboxes/ListCheckpoints", PB_LIST_CHECKPOINTS_REQUEST,                  \
      PB_LIST_CHECKPOINTS_RESPONSE)                                                                \
    X(COMMIT, "Sandboxes/Commit", PB_COMMIT_REQUEST, PB_PROGRESS)                                  \
    X(CONNECT, "Sandboxes/Connect", PB_CONNECT_REQUEST, PB_PROGRESS)                               \
    X(CREATE_URL, "Sandboxes/CreateUrl", PB_CREATE_URL_REQUEST, PB_PORT_URL)                       \
    X(READ_FILE, "Sandboxes/ReadFile", PB_READ_FILE_REQUEST, PB_FILE_CONTENT)                      \
    X(TAIL, "Sandboxes/Tail", PB_TAIL_REQUEST, PB_FILE_CONTENT)                                    \
    X(WRITE_FILE, "Sandboxes/WriteFile", PB_WRITE_FILE_REQUEST, PB_FILE_CHANGE)                    \
    X(EDIT_FILE, "Sandboxes/EditFile", PB_EDIT_FILE_REQUEST, PB_FILE_CHANGE)                       \
    X(REMOVE_FILE, "Sandboxes/RemoveFile", PB_REMOVE_FILE_REQUEST, PB_FILE_CHANGE)                 \
    X(MAKE_DIR, "Sandboxes/MakeDir", PB_PATH_REQUEST, PB_FILE_CHANGE)                              \
    X(MOVE_FILE, "Sandboxes/MoveFile", PB_MOVE_FILE_REQUEST, PB_FILE_CHANGE)                       \
    X(STAT_FILE, "Sandboxes/StatFile", PB_PATH_REQUEST, PB_FILE_ENTRY)                             \
    X(LIST_DIR, "Sandboxes/ListDir", PB_LIST_DIR_REQUEST, PB_FILE_LISTING)                         \
    X(GLOB, "Sandboxes/Glob", PB_GLOB_REQUEST, PB_FILE_LISTING)                                    \
    X(GREP, "Sandboxes/Grep", PB_GREP_REQUEST, PB_GREP_RESPONSE)                                   \
    X(WATCH_DIR, "Sandboxes/WatchDir", PB_WATCH_DIR_REQUEST, PB_PROGRESS)                          \
    X(UPLOAD, "Sandboxes/Upload", PB_UPLOAD_REQUEST, PB_UPLOAD_RESPONSE)                           \
    X(ADD_IMAGE, "ContainerImages/Add", PB_ADD_IMAGE_REQUEST, PB_PROGRESS)                         \
    X(BUILD_IMAGE, "ContainerImages/Build", PB_BUILD_IMAGE_REQUEST, PB_PROGRESS)                   \
    X(LIST_IMAGES, "ContainerImages/List", PB_LIST_IMAGES_REQUEST, PB_LIST_IMAGES_RESPONSE)        \
    X(REMOVE_IMAGE, "ContainerImages/Remove", PB_REMOVE_IMAGE_REQUEST, PB_IMAGE)                   \
    X(WHO_AM_I, "Authz/WhoAmI", PB_WHO_AM_IREQUEST, PB_PRINCIPAL)                                  \
    X(AUTHORIZE, "Authz/Authorize", PB_AUTHORIZE_REQUEST, PB_AUTHORIZE_RESPONSE)                   \
    X(FILTER, "Authz/Filter", PB_FILTER_REQUEST, PB_FILTER_RESPONSE)                               \
    X(ADD_ENTRY, "Inbox/Add", PB_ADD_ENTRY_REQUEST, PB_ADD_ENTRY_RESPONSE)                         \
    X(UPDATE_ENTRY, "Inbox/Update", PB_UPDATE_ENTRY_REQUEST, PB_UPDATE_ENTRY_RESPONSE)             \
    X(CLAIM_ENTRIES, "Inbox/Claim", PB_CLAIM_ENTRIES_REQUEST, PB_CLAIM_ENTRIES_RESPONSE)           \
    X(CREATE_TOKEN, "Admin/CreateToken", PB_CREATE_TOKEN_REQUEST, PB_CREATE_TOKEN_RESPONSE)        \
    X(LIST_TOKENS, "Admin/ListTokens", PB_LIST_TOKENS_REQUEST, PB_LIST_TOKENS_RESPONSE)            \
    X(REVOKE_TOKEN, "Admin/RevokeToken", PB_REVOKE_TOKEN_REQUEST, PB_REVOKE_TOKEN_RESPONSE)        \
    X(LIST_APPROVALS, "Admin/ListApprovals", PB_LIST_APPROVALS_REQUEST,                            \
      PB_LIST_APPROVALS_RESPONSE)                                                                  \
    X(GET_APPROVAL, "Admin/GetApproval", PB_GET_APPROVAL_REQUEST, PB_APPROVAL)                     \
    X(GRANT_APPROVAL, "Admin/GrantApproval", PB_DECIDE_APPROVAL_REQUEST, PB_APPROVAL)              \
    X(REJECT_APPROVAL, "Admin/RejectApproval", PB_DECIDE_APPROVAL_REQUEST, PB_APPROVAL)            \
    X(LIST_AUDIT, "Admin/ListAudit", PB_LIST_AUDIT_REQUEST, PB_LIST_AUDIT_RESPONSE)                \
    X(RELOAD, "Admin/Reload", PB_RELOAD_REQUEST, PB_RELOAD_RESPONSE)                               \
    X(GET_STATUS, "Admin/GetStatus", PB_STATUS_REQUEST, PB_STATUS)                                 \
    X(GET_METRICS, "Admin/GetMetrics", PB_STATUS_REQUEST, PB_METRICS)                              \
    X(LIST_WORKERS, "Admin/ListWorkers", PB_LIST_WORKERS_REQUEST, PB_LIST_WORKERS_RESPONSE)        \
    X(LIST_USAGE, "Admin/ListUsage", PB_LIST_USAGE_REQUEST, PB_LIST_USAGE_RESPONSE)                \
    X(DRAIN_WORKER, "Admin/DrainWorker", PB_DRAIN_WORKER_REQUEST, PB_WORKER_STATUS)                \
    X(REGISTER, "Workers/RegisterWorker", PB_REGISTER_REQUEST, PB_REGISTER_RESPONSE)               \
    X(LEASE, "Workers/Lease", PB_LEASE_REQUEST, PB_ORDERS)                                         \
    X(PULL, "Workers/Pull", PB_PULL_REQUEST, PB_PULL_RESPONSE)                                     \
    X(APPEND, "Workers/Append", PB_APPEND_REQUEST, PB_OFFSETS)                                     \
    X(FINISH, "Workers/Finish", PB_FINISH_REQUEST, PB_ORDERS)                                      \
    X(MOVE_SANDBOX, "Workers/MoveSandbox", PB_MOVE_SANDBOX_REQUEST, PB_MOVE_SANDBOX_RESPONSE)      \
    X(HEARTBEAT, "Workers/Heartbeat", PB_HEARTBEAT_REQUEST, PB_HEARTBEAT_RESPONSE)

enum call_id {
#define X(id, ...) CALL_##id,
    CALL_LIST(X)
#undef X
    CALL_COUNT
};

struct call_type {
    const char *name; /* This is the call's name without its package. */
    const MessageType *request;
    const MessageType *response;
};

struct error;

const struct call_type *call_type_of(enum call_id id);

/* Reports whether a call sends a stream of responses on transports that support that. */
static inline bool call_is_streaming(enum call_id id)
{
    return id == CALL_STREAM || id == CALL_WATCH;
}

/* Finds a call by its name, with or without the package. */
int call_id_find(const char *name, enum call_id *ret_id, struct error *error);
