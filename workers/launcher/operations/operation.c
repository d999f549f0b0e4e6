#include "workers/launcher/operations/operation.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/calls.h"
#include "workers/launcher/step.h"

static const struct performer {
    int (*perform)(struct operation *operation);
    const char *action; /* Completes "cannot ...". */
} performers[CALL_COUNT] = {
    [CALL_READ_FILE] = {read_file_perform, "read"},
    [CALL_TAIL] = {tail_perform, "read"},
    [CALL_WRITE_FILE] = {write_file_perform, "write"},
    [CALL_UPLOAD] = {upload_perform, "write"},
    [CALL_EDIT_FILE] = {edit_file_perform, "edit"},
    [CALL_REMOVE_FILE] = {remove_file_perform, "remove"},
    [CALL_LIST_DIR] = {list_dir_perform, "list"},
    [CALL_GLOB] = {glob_perform, "search"},
    [CALL_GREP] = {grep_perform, "search"},
    [CALL_CONNECT] = {connect_perform, "connect to"},
};

static enum ending call_perform(enum call_id id, Bytes request, bool lacks_room,
                                struct arena *arena, struct failure *failure)
{
    const struct call_type *type = call_type_of(id);
    struct operation operation = {
        .arena = arena,
        .request = memory_require(message_unpack(arena, type->request, request)),
        .response = message_new(arena, id == CALL_UPLOAD ? PB_FILE_CHANGE : type->response),
        .lacks_room = lacks_room,
        .ending = ENDING_CALL_FAILED,
    };
    char *const *path = message_member(operation.request, "path");

    operation.path = path == NULL || text_is_empty(*path) ? "." : *path;
    int status = performers[id].perform(&operation);
    if (status == 0) {
        Bytes packed = message_pack(arena, operation.response);

        status = fd_write_all(STDOUT_FILENO, packed.data, packed.len);
    }
    return failure_note(failure, status, performers[id].action, operation.path) < 0
               ? operation.ending
               : ENDING_BY_ITSELF;
}

enum ending operation_perform(const PbPlan *plan, bool lacks_room, struct arena *arena,
                              struct failure *failure)
{
    /* Its files have been put in place already, and are fetched afterwards. */
    if (text_equal(plan->operation, OPERATION_COPY))
        return ENDING_BY_ITSELF;

    for (enum call_id id = 0; id < CALL_COUNT; id++)
        if (performers[id].perform != NULL && operation_is(plan->operation, id))
            return call_perform(id, plan->request, lacks_room, arena, failure);

    failure_note(failure, -ENOSYS, "carry out", plan->operation);
    return ENDING_SETUP_FAILED;
}
