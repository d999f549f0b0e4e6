#include "clients/cli/batch/roll.h"

#include <string.h>

#include "proto/digest.h"

size_t roll_add(struct roll *roll, const char *id, size_t line_number)
{
    char digest[DIGEST_TEXT_SIZE];
    /* Long ids are kept as digests, so that memory goes by the count alone. */
    const char *key =
        strlen(id) < DIGEST_TEXT_SIZE - 1 ? id : digest_of(bytes_of(id, strlen(id)), digest);
    const size_t *first = index_find(&roll->line_numbers, key);

    if (first != NULL)
        return *first;
    if (roll->arena == NULL)
        roll->arena = arena_new();
    index_add(&roll->line_numbers, arena_string(roll->arena, key),
              arena_copy(roll->arena, &line_number, sizeof(line_number)));
    return line_number;
}

void roll_done(struct roll *roll)
{
    index_clear(&roll->line_numbers, NULL);
    arena_free(TAKE_POINTER(roll->arena));
}
