#include "clients/cli/batch/id_set.h"

#include <string.h>

#include "proto/codec/digest.h"

size_t id_set_add(struct id_set *ids, const char *id, size_t line_number)
{
    char digest[DIGEST_TEXT_SIZE];
    /* Long ids are stored as digests, so that memory use depends only on the number of ids. */
    const char *key =
        strlen(id) < DIGEST_TEXT_SIZE - 1 ? id : digest_of(bytes_of(id, strlen(id)), digest);
    const size_t *first = index_find(&ids->line_numbers, key);

    if (first != NULL)
        return *first;
    if (ids->arena == NULL)
        ids->arena = arena_new();
    index_add(&ids->line_numbers, arena_string(ids->arena, key),
              arena_copy(ids->arena, &line_number, sizeof(line_number)));
    return line_number;
}

void id_set_done(struct id_set *ids)
{
    index_clear(&ids->line_numbers, NULL);
    arena_free(TAKE_POINTER(ids->arena));
}
