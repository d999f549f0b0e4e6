#include "clients/chat/api/fragments.h"

#include "base/memory.h"
#include "base/text.h"

#define MESSAGES_MAX 16
#define PARTS_MAX 64
#define MESSAGE_BYTES_MAX MIB

struct partial {
    struct arena *arena; /* This is NULL if the slot is free. */
    const char *id;
    Bytes parts[PARTS_MAX];
    size_t count;
    size_t received_count;
    size_t size;
};

struct fragments {
    struct partial partials[MESSAGES_MAX];
    size_t begun_count;
};

static void partial_clear(struct partial *partial)
{
    arena_free(partial->arena);
    *partial = (struct partial){0};
}

struct fragments *fragments_new(void)
{
    return memory_new(sizeof(struct fragments));
}

void fragments_free(struct fragments *fragments)
{
    for (size_t i = 0; i < MESSAGES_MAX; i++)
        partial_clear(&fragments->partials[i]);
    free(fragments);
}

static struct partial *partial_obtain(struct fragments *fragments, const char *id, size_t count)
{
    for (struct partial *each = fragments->partials; each < fragments->partials + MESSAGES_MAX;
         each++)
        if (each->arena != NULL && each->count == count && text_equal(each->id, id))
            return each;

    struct partial *partial = &fragments->partials[fragments->begun_count++ % MESSAGES_MAX];
    partial_clear(partial);
    partial->arena = arena_new();
    partial->id = arena_string(partial->arena, id);
    partial->count = count;
    return partial;
}

Bytes fragments_add(struct fragments *fragments, const char *id, size_t position, size_t count,
                    Bytes part, struct arena *arena)
{
    if (count > PARTS_MAX || position >= count || part.len == 0)
        return (Bytes){0};

    struct partial *partial = partial_obtain(fragments, id, count);
    if (partial->parts[position].len == 0 && partial->size + part.len <= MESSAGE_BYTES_MAX) {
        partial->parts[position] = bytes_copy(partial->arena, part);
        partial->size += part.len;
        partial->received_count++;
    }
    if (partial->received_count < count)
        return (Bytes){0};

    Bytes whole = bytes_of(arena_take(arena, partial->size + 1), partial->size);
    uint8_t *end = whole.data;
    for (size_t i = 0; i < count; i++)
        end = mempcpy(end, partial->parts[i].data, partial->parts[i].len);
    partial_clear(partial);
    return whole;
}
