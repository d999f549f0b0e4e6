#include "clients/chat/scroll.h"

#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"

void scroll_clear(struct scroll *scroll)
{
    free(scroll->start.data);
    *scroll = (struct scroll){0};
}

void scroll_add(struct scroll *scroll, Bytes data)
{
    size_t for_start = MIN(data.len, SCROLL_START_BYTES - scroll->start.len);
    size_t for_end = MIN(data.len, SCROLL_END_BYTES);
    size_t kept = MIN(scroll->end_size, SCROLL_END_BYTES - for_end);

    if (data.len == 0)
        return;
    scroll->start.data = memory_resize(scroll->start.data, scroll->start.len + for_start);
    memcpy(scroll->start.data + scroll->start.len, data.data, for_start);
    scroll->start.len += for_start;
    memmove(scroll->end, scroll->end + scroll->end_size - kept, kept);
    memcpy(scroll->end + kept, data.data + data.len - for_end, for_end);
    scroll->end_size = kept + for_end;
    scroll->size += data.len;
}

static bool byte_continues_character(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

char *scroll_excerpt(const struct scroll *scroll, size_t size_max, struct arena *arena)
{
    if (scroll->size == 0)
        return "";
    if (scroll->size <= size_max)
        return text_from_bytes(arena, scroll->start.data, scroll->start.len);

    size_t head = text_whole_length(scroll->start.data, size_max / 2);
    size_t tail = MIN(size_max / 2, scroll->end_size);
    for (int i = 0;
         i < 3 && tail > 0 && byte_continues_character(scroll->end[scroll->end_size - tail]); i++)
        tail--;
    return arena_format(arena, "%s\n[... %llu bytes left out ...]\n%s",
                        text_from_bytes(arena, scroll->start.data, head),
                        (unsigned long long)(scroll->size - head - tail),
                        text_from_bytes(arena, scroll->end + scroll->end_size - tail, tail));
}
