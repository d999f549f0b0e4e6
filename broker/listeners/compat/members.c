#include "broker/listeners/compat/members.h"

#include <sys/param.h>

#include "base/text.h"

int members_parse(struct members *members, Bytes body)
{
    members->status =
        json_parse_bytes((const char *)body.data, body.len, &members->object, members->error);
    if (!json_is_object(members->object))
        members_reject(members, "the request", "is not an object", "Send one JSON object");
    return members->status;
}

void members_reject(struct members *members, const char *name, const char *problem,
                    const char *cure)
{
    if (members->status == 0)
        members->status = error_set(members->error, ERROR_INVALID_VALUE, name, problem, cure);
}

static bool value_is_absent(const json_t *value)
{
    return value == NULL || json_is_null(value);
}

void member_bytes(struct members *members, const json_t *value, const char *name, Bytes *ret_bytes)
{
    if (json_is_string(value))
        *ret_bytes = bytes_copy(members->arena,
                                bytes_of(json_string_value(value), json_string_length(value)));
    else if (!value_is_absent(value))
        members_reject(members, name, "is not a string", "Give it one");
}

void member_text(struct members *members, const json_t *value, const char *name, char **ret_text)
{
    Bytes bytes = {0};

    member_bytes(members, value, name, &bytes);
    if (bytes.data != NULL && !text_is_valid(bytes.data, bytes.len))
        members_reject(members, name, "holds a NUL, a lone surrogate or invalid UTF-8",
                       "Remove it");
    else if (bytes.data != NULL)
        *ret_text = (char *)bytes.data;
}

void member_texts(struct members *members, const json_t *value, const char *name, char ***ret_texts,
                  size_t *ret_count)
{
    bool is_empty_text = json_is_string(value) && json_string_length(value) == 0;

    if (!json_is_array(value) && !value_is_absent(value) && !is_empty_text)
        members_reject(members, name, "is not a list", "Give it a list of strings");
    for (size_t i = 0; i < json_array_size(value); i++) {
        char *text = "";

        member_text(members, json_array_get(value, i), name, &text);
        ARENA_APPEND(members->arena, *ret_texts, *ret_count, text);
    }
}

void member_limit(struct members *members, const char *name, double scale, uint32_t *ret_limit)
{
    const json_t *value = json_object_get(members->object, name);
    double limit = MIN(json_number_value(value) * scale, UINT32_MAX);

    if (!json_is_number(value) && !value_is_absent(value))
        members_reject(members, name, "is not a number", "Give it one");
    else if (limit > 0)
        *ret_limit = (uint32_t)limit + ((uint32_t)limit < limit);
}
