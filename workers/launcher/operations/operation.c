#include "workers/launcher/operations/operation.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/string_list.h"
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

/* Returns the one name in the folder that is shown as that text, or else the text itself. */
static const char *name_recover(const char *folder, const char *shown, struct arena *arena)
{
    struct string_list names = {0};
    const char *found = NULL;

    folder_list(AT_FDCWD, folder, arena, FOLDER_ENTRIES_MAX, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++)
        if (text_equal(text_from_bytes(arena, names.items[i], strlen(names.items[i])), shown) &&
            TAKE(found, names.items[i]) != NULL)
            return shown;
    return found != NULL ? found : shown;
}

/* A listing shows U+FFFD for the bytes of a name that are not UTF-8. Such a path still works. */
static const char *path_recover(const char *shown, struct arena *arena)
{
    char *rest = arena_string(arena, shown);
    const char *path = "";

    if (strstr(shown, "\uFFFD") == NULL)
        return shown;
    while (rest != NULL) {
        const char *name = strsep(&rest, "/");

        if (strstr(name, "\uFFFD") != NULL)
            name = name_recover(arena_format(arena, "%s.", path), name, arena);
        path = arena_format(arena, "%s%s%s", path, name, rest != NULL ? "/" : "");
    }
    return path;
}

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

    operation.path = path == NULL || text_is_empty(*path) ? "." : path_recover(*path, arena);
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
    if (text_equal(plan->operation, "Copy"))
        return ENDING_BY_ITSELF;

    for (enum call_id id = 0; id < CALL_COUNT; id++)
        if (performers[id].perform != NULL && operation_is(plan->operation, id))
            return call_perform(id, plan->request, lacks_room, arena, failure);

    failure_note(failure, -ENOSYS, "carry out", plan->operation);
    return ENDING_SETUP_FAILED;
}
