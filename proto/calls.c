#include "proto/calls.h"

#include "base/text.h"
#include "proto/error.h"

static const struct call_type types[] = {
#define X(id, name, request, response) [CALL_##id] = {name, request, response},
    CALL_LIST(X)
#undef X
};

const struct call_type *call_type_of(enum call_id id)
{
    return &types[id];
}

int call_id_find(const char *name, enum call_id *ret_id, struct error *error)
{
    const char *bare = name + (name[0] == '/');

    if (text_starts_with(bare, CALL_PACKAGE))
        bare += strlen(CALL_PACKAGE);
    for (enum call_id id = 0; id < CALL_COUNT; id++) {
        if (text_equal(bare, types[id].name)) {
            *ret_id = id;
            return 0;
        }
    }

    struct nearest nearest = {.wanted = bare};
    for (enum call_id id = 0; id < CALL_COUNT; id++)
        nearest_offer(&nearest, types[id].name);
    return error_set(error, ERROR_UNKNOWN_METHOD, name, nearest.best);
}
