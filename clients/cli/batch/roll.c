#include "clients/cli/batch/roll.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "proto/digest.h"

#define KEY_SIZE (1 + DIGEST_TEXT_SIZE)

/* Long ids are kept as digests, so that memory goes by the count alone. */
static const char *key_make(const char *id, size_t line_number, char key[KEY_SIZE])
{
    char digest[DIGEST_TEXT_SIZE];

    if (text_is_empty(id))
        snprintf(key, KEY_SIZE, "l%zu", line_number);
    else if (strlen(id) < DIGEST_TEXT_SIZE)
        snprintf(key, KEY_SIZE, "i%s", id);
    else
        snprintf(key, KEY_SIZE, "d%s", digest_of(bytes_of(id, strlen(id)), digest));
    return key;
}

struct roll_entry *roll_find(const struct roll *roll, const char *id, size_t line_number)
{
    char key[KEY_SIZE];

    return index_find(&roll->entries, key_make(id, line_number, key));
}

struct roll_entry *roll_obtain(struct roll *roll, const char *id, size_t line_number)
{
    struct roll_entry *entry = roll_find(roll, id, line_number);
    char key[KEY_SIZE];

    if (entry != NULL)
        return entry;
    if (roll->arena == NULL)
        roll->arena = arena_new();

    entry = arena_take(roll->arena, sizeof(*entry));
    index_add(&roll->entries, arena_string(roll->arena, key_make(id, line_number, key)), entry);
    return entry;
}

void roll_done(struct roll *roll)
{
    index_clear(&roll->entries, NULL);
    arena_free(TAKE_POINTER(roll->arena));
}
