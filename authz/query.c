#include "authz/query.h"

#include "base/text.h"

#define TARGETS_MAX 1000
#define NAME_BYTES_MAX 256

int query_make(const char *resource, const char *action, char *const *targets, size_t count,
               struct access_query *ret_query, struct error *error)
{
    struct access_query query = {.action = action, .targets = targets, .count = count};

    if (resource_parse(resource, &query.resource, error) < 0)
        return -EINVAL;
    if (count > TARGETS_MAX)
        return error_set(error, ERROR_TOO_LARGE, "candidates", "1000", "Ask in several calls");
    if (strlen(action) > NAME_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "action", "256B", "Shorten it");

    for (size_t i = 0; i < count; i++) {
        if (strlen(targets[i]) > NAME_BYTES_MAX)
            return error_set(error, ERROR_TOO_LARGE, "target", "256B", "Shorten it");
        if (text_is_empty(targets[i]) && query.resource != RESOURCE_SANDBOX)
            return error_set(error, ERROR_INVALID_VALUE, "target", "is missing",
                             "Name what would be used");
    }
    *ret_query = query;
    return 0;
}

PbAuthorizeResponse *query_answer(const struct decision *decision, struct arena *arena)
{
    PbAuthorizeResponse *response = pb_authorize_response_new(arena);

    response->allowed = decision->permitted[0];
    response->rule = (char *)decision->rule;
    if (decision->denial != NULL)
        response->denial = error_to_message(decision->denial, arena);
    return response;
}
