#include "clients/mcp/excerpt.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define CONTINUATION_BYTES_MAX 3

static uint64_t newlines_count(const uint8_t *bytes, size_t size)
{
    uint64_t count = 0;

    for (size_t i = 0; i < size; i++)
        count += bytes[i] == '\n';
    return count;
}

static size_t excerpt_kept(const struct excerpt *excerpt)
{
    return MIN(excerpt->size, sizeof(excerpt->bytes));
}

void excerpt_add(struct excerpt *excerpt, Bytes data)
{
    if (data.len == 0)
        return;

    size_t kept = excerpt_kept(excerpt);
    size_t fitting = MIN(data.len, sizeof(excerpt->bytes) - kept);
    size_t pushing = MIN(data.len - fitting, EXCERPT_HALF_BYTES);
    uint8_t *tail = excerpt->bytes + EXCERPT_HALF_BYTES;

    memcpy(excerpt->bytes + kept, data.data, fitting);
    memmove(tail, tail + pushing, EXCERPT_HALF_BYTES - pushing);
    memcpy(tail + EXCERPT_HALF_BYTES - pushing, data.data + data.len - pushing, pushing);
    excerpt->size += data.len;
    excerpt->newlines += newlines_count(data.data, data.len);
}

/* Returns the kept bytes up to `end` as text, with a note at the gap between their two halves. */
static char *halves_join(const struct excerpt *excerpt, size_t end, struct arena *arena)
{
    const uint8_t *bytes = excerpt->bytes;
    size_t head_size = text_whole_length(bytes, EXCERPT_HALF_BYTES);
    size_t start = EXCERPT_HALF_BYTES;

    while (start < EXCERPT_HALF_BYTES + CONTINUATION_BYTES_MAX && (bytes[start] & 0xc0) == 0x80)
        start++;

    size_t tail_size = sizeof(excerpt->bytes) - start;
    uint64_t first_line = excerpt->lines_before + 1;
    return arena_format(
        arena, "%s\n[... %" PRIu64 " bytes left out, from line %" PRIu64 " to %" PRIu64 " ...]\n%s",
        text_from_bytes(arena, bytes, head_size), excerpt->size - head_size - tail_size,
        first_line + newlines_count(bytes, head_size),
        first_line + excerpt->newlines - newlines_count(bytes + start, tail_size),
        text_from_bytes(arena, bytes + start, end - start));
}

char *excerpt_take(struct excerpt *excerpt, bool more_follows, struct arena *arena)
{
    size_t kept = excerpt_kept(excerpt);
    size_t end = more_follows ? text_whole_length(excerpt->bytes, kept) : kept;
    char *text = excerpt->size > kept ? halves_join(excerpt, end, arena)
                                      : text_from_bytes(arena, excerpt->bytes, end);

    memmove(excerpt->bytes, excerpt->bytes + end, kept - end);
    excerpt->size = kept - end;
    excerpt->lines_before += TAKE(excerpt->newlines, 0);
    return text;
}

char *excerpt_of(Bytes data, uint64_t lines_before, struct arena *arena)
{
    struct excerpt *excerpt = arena_take(arena, sizeof(*excerpt));

    excerpt->lines_before = lines_before;
    excerpt_add(excerpt, data);
    return excerpt_take(excerpt, false, arena);
}
