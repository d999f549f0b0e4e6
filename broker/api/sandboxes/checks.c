#include <ctype.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "authz/policy/values.h"
#include "base/text.h"
#include "broker/api/sandboxes/handlers.h"
#include "broker/held/labels.h"
#include "broker/held/lifecycle.h"
#include "broker/job/request.h"
#include "proto/model/result.h"

#define PATTERN_BYTES_MAX 1024
#define EXCLUSIONS_MAX 256
#define DROPPED_NAMES_MAX 100
#define URL_SECONDS_MAX (30 * 24 * 3600)

int field_require(const char *name, const char *value, struct error *error)
{
    if (text_is_empty(value))
        return error_set(error, ERROR_INVALID_VALUE, name, "is missing", "Give it a value");
    return 0;
}

int path_check(const struct call *call, struct error *error)
{
    return field_require("path", CALL_TEXT(call, path), error);
}

static int expiry_check(const char *action, struct error *error)
{
    static const char *const actions[] = {EXPIRY_RELEASE, EXPIRY_PAUSE, EXPIRY_STOP, NULL};
    size_t chosen = 0;

    return setting_choose("at_expiry", action, actions, &chosen, error);
}

int acquire_check(const struct call *call, struct error *error)
{
    const PbAcquireRequest *request = call->request;

    if (labels_check(LABELS_OF(request), error) < 0)
        return -EINVAL;
    return expiry_check(request->at_expiry, error);
}

int move_file_check(const struct call *call, struct error *error)
{
    const PbMoveFileRequest *request = call->request;

    if (strlen(request->new_path) >= PATH_MAX)
        return error_set(error, ERROR_TOO_LARGE, "new_path", "4KiB", "Use a shorter path");
    return path_check(call, error) < 0 ? -EINVAL
                                       : field_require("new_path", request->new_path, error);
}

static int attributes_check(const PbWriteFileRequest *request, struct error *error)
{
    const char *prefix = request->attribute_prefix;
    bool are_named_well = text_is_empty(prefix) ? request->n_attributes == 0
                                                : text_starts_with(prefix, ATTRIBUTE_NAMESPACE);
    size_t size = 0;

    for (size_t i = 0; i < request->n_attributes; i++) {
        are_named_well &= text_starts_with(request->attributes[i]->key, prefix);
        size += message_size(request->attributes[i]);
    }
    if (!are_named_well)
        return error_set(error, ERROR_INVALID_VALUE, "attributes", "has a name outside its prefix",
                         "Start 'attribute_prefix' with user., and each name with that prefix");
    if (size > ATTRIBUTES_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "attributes", "4KiB", "Use fewer or shorter");
    return 0;
}

/* A name starts with a letter, so that it cannot be taken for a checkpoint's number. */
static int checkpoint_name_check(const char *name, struct error *error)
{
    if (text_is_empty(name) || (isalpha((unsigned char)name[0]) && request_name_is_valid(name)))
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, "name", "cannot be a checkpoint's name",
                     "Use up to 64 letters, digits and ._-, and start with a letter");
}

int checkpoint_check(const struct call *call, struct error *error)
{
    const PbSandboxRequest *request = call->request;

    if (!text_is_empty(request->owner))
        return error_set(error, ERROR_INVALID_VALUE, "owner", "goes only with Stop and Release",
                         "Leave it out");
    if (request->n_drop_names > 0 && !text_is_empty(request->name))
        return error_set(error, ERROR_INVALID_VALUE, "name", "is given beside 'drop_names'",
                         "Keep one of the two");
    if (request->n_drop_names > DROPPED_NAMES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "drop_names", "100", "Give fewer");
    for (size_t i = 0; i < request->n_drop_names; i++)
        if (checkpoint_name_check(request->drop_names[i], error) < 0)
            return -EINVAL;
    return checkpoint_name_check(request->name, error);
}

static int choice_check(uint32_t number, const char *name, struct error *error)
{
    if (number != 0 && !text_is_empty(name))
        return error_set(error, ERROR_INVALID_VALUE, "name", "is given beside 'checkpoint'",
                         "Keep one of the two");
    return checkpoint_name_check(name, error);
}

int restore_check(const struct call *call, struct error *error)
{
    const PbRestoreRequest *request = call->request;

    return choice_check(request->checkpoint, request->name, error);
}

int fork_check(const struct call *call, struct error *error)
{
    const PbForkRequest *request = call->request;

    if (choice_check(request->checkpoint, request->name, error) < 0)
        return -EINVAL;
    if (request->settings != NULL && (labels_check(LABELS_OF(request->settings), error) < 0 ||
                                      expiry_check(request->settings->at_expiry, error) < 0))
        return -EINVAL;
    return field_require("new_sandbox", CALL_TEXT(call, new_sandbox), error);
}

static int port_check(uint32_t port, struct error *error)
{
    if (port == 0 || port > UINT16_MAX)
        return error_set(error, ERROR_INVALID_VALUE, "port", "is out of range",
                         "Give it 1 to 65535");
    return 0;
}

int connect_check(const struct call *call, struct error *error)
{
    return port_check(((const PbConnectRequest *)call->request)->port, error);
}

int create_url_check(const struct call *call, struct error *error)
{
    const PbCreateUrlRequest *request = call->request;

    if (request->lifetime_seconds > URL_SECONDS_MAX)
        return error_set(error, ERROR_TOO_LARGE, "lifetime_seconds", "30d", "Give a shorter one");
    return port_check(request->port, error);
}

int write_file_check(const struct call *call, struct error *error)
{
    const PbWriteFileRequest *request = call->request;

    if (attributes_check(request, error) < 0)
        return -EINVAL;
    if (path_check(call, error) < 0)
        return -EINVAL;
    if (request->content_bytes.len > 0 && !text_is_empty(request->content))
        return error_set(error, ERROR_INVALID_VALUE, "content_bytes", "is given beside 'content'",
                         "Keep one of the two");
    if (request->mode > ACCESSPERMS)
        return error_set(error, ERROR_INVALID_VALUE, "mode", "is not permission bits",
                         "Give it as a decimal number up to 511: 420 is 0644, and 493 is 0755");
    return 0;
}

int edit_file_check(const struct call *call, struct error *error)
{
    if (field_require("old_text", ((const PbEditFileRequest *)call->request)->old_text, error) < 0)
        return -EINVAL;
    return path_check(call, error);
}

static int exclusions_check(size_t count, struct error *error)
{
    if (count > EXCLUSIONS_MAX)
        return error_set(error, ERROR_TOO_LARGE, "exclude", "256", "Give fewer patterns");
    return 0;
}

static int search_check(const char *pattern, const char *glob, size_t exclusion_count,
                        struct error *error)
{
    if (field_require("pattern", pattern, error) < 0)
        return -EINVAL;
    if (MAX(strlen(pattern), strlen(glob)) > PATTERN_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "pattern", "1KiB", "Use a shorter one");
    return exclusions_check(exclusion_count, error);
}

int list_dir_check(const struct call *call, struct error *error)
{
    return exclusions_check(((const PbListDirRequest *)call->request)->n_exclude, error);
}

int watch_dir_check(const struct call *call, struct error *error)
{
    return exclusions_check(((const PbWatchDirRequest *)call->request)->n_exclude, error);
}

int glob_check(const struct call *call, struct error *error)
{
    const PbGlobRequest *request = call->request;

    return search_check(request->pattern, "", request->n_exclude, error);
}

int grep_check(const struct call *call, struct error *error)
{
    const PbGrepRequest *request = call->request;

    return search_check(request->pattern, request->glob, request->n_exclude, error);
}
