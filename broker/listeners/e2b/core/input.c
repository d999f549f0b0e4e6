#include "broker/listeners/e2b/core/input.h"

#include <arpa/inet.h>
#include <event2/http.h>

#include "base/text.h"
#include "base/units.h"
#include "broker/listeners/e2b/core/answer.h"
#include "broker/rpc/dispatch.h"

char *e2b_unescape(const char *text, bool plus_is_space, struct arena *arena)
{
    size_t size = 0;
    AUTO_FREE char *bytes = memory_require(evhttp_uridecode(text, plus_is_space, &size));

    return text_from_bytes(arena, arena_copy(arena, bytes, size), size);
}

int e2b_query_check(const struct e2b_request *request, struct error *error)
{
    size_t size = 0;
    AUTO_FREE char *bytes = memory_require(evhttp_uridecode(request->head->query, true, &size));

    if (text_is_valid(bytes, size))
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, "query", "has a NUL, or bytes that are not UTF-8",
                     "Give each path and other value as text");
}

bool e2b_query_next(char **rest, struct arena *arena, char **ret_name, char **ret_value)
{
    if (text_is_empty(*rest))
        return false;

    char *value = strsep(rest, "&");
    *ret_name = e2b_unescape(strsep(&value, "="), true, arena);
    *ret_value = e2b_unescape(text_or_empty(value), true, arena);
    return true;
}

char *e2b_query(const struct e2b_request *request, const char *name)
{
    AUTO_ARENA struct arena *arena = arena_new();
    char *rest = arena_string(arena, request->head->query);
    struct string_list values = {0};

    for (char *found, *value; e2b_query_next(&rest, arena, &found, &value);)
        if (text_equal(found, name))
            ARENA_APPEND(arena, values.items, values.count, value);
    return arena_string(request->arena, string_list_join(&values, ",", arena));
}

uint32_t e2b_query_count(const struct e2b_request *request, const char *name, uint32_t usual)
{
    uint32_t count = 0;

    return units_parse_count(e2b_query(request, name), &count) == 0 ? count : usual;
}

size_t e2b_message_bytes_max(const struct e2b_request *request)
{
    return core_bounds(&request->broker->core)->message_bytes;
}

static int message_take(struct e2b_request *request, size_t size, const MessageType *type,
                        struct arena *arena, void *ret_message, struct error *error)
{
    const char *text =
        size > 0 ? memory_require(evbuffer_pullup(request->input, (ssize_t)size)) : "{}";
    int status = json_decode(arena, type, text, size > 0 ? size : strlen(text), ret_message, error);

    evbuffer_drain(request->input, size);
    if (status < 0 && error_is(error, ERROR_UNKNOWN_FIELD))
        return error_set(error, ERROR_E2B_UNSUPPORTED, arena_string(arena, error->target));
    return status < 0 ? -EINVAL : 0;
}

int e2b_body_take(struct e2b_request *request, const MessageType *type, void *ret_message,
                  struct error *error)
{
    size_t size = evbuffer_get_length(request->input);

    if (call_size_check("", size, e2b_message_bytes_max(request), error) < 0)
        return -EINVAL;
    return message_take(request, size, type, request->arena, ret_message, error);
}

int e2b_frame_take(struct e2b_request *request, const MessageType *type, struct arena *arena,
                   void *ret_message, size_t *ret_needed_bytes, struct error *error)
{
    uint8_t head[E2B_FRAME_HEAD_BYTES] = {0};
    uint32_t length = 0;

    if (evbuffer_copyout(request->input, head, sizeof(head)) == sizeof(head))
        memcpy(&length, head + 1, sizeof(length));
    length = ntohl(length);
    if (head[0] != 0)
        return error_set(error, ERROR_E2B_UNSUPPORTED, "compressed frames");
    if (call_size_check("", length, e2b_message_bytes_max(request), error) < 0)
        return -EINVAL;

    *ret_needed_bytes = sizeof(head) + length;
    if (evbuffer_get_length(request->input) < *ret_needed_bytes)
        return request->is_input_whole
                   ? error_set(error, ERROR_INVALID_VALUE, "body", "ends inside a frame",
                               "Send whole frames of Connect RPC")
                   : -EAGAIN;
    evbuffer_drain(request->input, sizeof(head));
    return message_take(request, length, type, arena, ret_message, error);
}

char *e2b_path(char *path)
{
    if (text_equal(path, "~") || text_starts_with(path, "~/"))
        path += 1 + strspn(path + 1, "/");
    return text_is_empty(path) ? "." : path;
}
