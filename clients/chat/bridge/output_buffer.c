#include "clients/chat/bridge/output_buffer.h"

#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"

void output_buffer_clear(struct output_buffer *buffer)
{
    free(buffer->start.data);
    *buffer = (struct output_buffer){0};
}

void output_buffer_add(struct output_buffer *buffer, Bytes data)
{
    size_t for_start = MIN(data.len, OUTPUT_BUFFER_START_BYTES - buffer->start.len);
    size_t for_end = MIN(data.len, OUTPUT_BUFFER_END_BYTES);
    size_t kept = MIN(buffer->end_size, OUTPUT_BUFFER_END_BYTES - for_end);

    if (data.len == 0)
        return;
    buffer->start.data = memory_resize(buffer->start.data, buffer->start.len + for_start);
    memcpy(buffer->start.data + buffer->start.len, data.data, for_start);
    buffer->start.len += for_start;
    memmove(buffer->end, buffer->end + buffer->end_size - kept, kept);
    memcpy(buffer->end + kept, data.data + data.len - for_end, for_end);
    buffer->end_size = kept + for_end;
    buffer->size += data.len;
}

static bool byte_continues_character(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

char *output_buffer_excerpt(const struct output_buffer *buffer, size_t size_max,
                            struct arena *arena)
{
    if (buffer->size == 0)
        return "";
    if (buffer->size <= size_max)
        return text_from_bytes(arena, buffer->start.data, buffer->start.len);

    size_t head = text_whole_length(buffer->start.data, size_max / 2);
    size_t tail = MIN(size_max / 2, buffer->end_size);
    for (int i = 0;
         i < 3 && tail > 0 && byte_continues_character(buffer->end[buffer->end_size - tail]); i++)
        tail--;
    return arena_format(arena, "%s\n[... %llu bytes left out ...]\n%s",
                        text_from_bytes(arena, buffer->start.data, head),
                        (unsigned long long)(buffer->size - head - tail),
                        text_from_bytes(arena, buffer->end + buffer->end_size - tail, tail));
}
