/* output_buffer.h: Buffers the part of a job's output that a chat shows. It keeps the start, which
 * can be posted as a file, and the very end. A zeroed buffer is empty. */
#pragma once
#include "base/memory.h"
#include "proto/message.h"

#define OUTPUT_BUFFER_START_BYTES (2 * MIB)
#define OUTPUT_BUFFER_END_BYTES 4096

struct output_buffer {
    Bytes start;
    uint8_t end[OUTPUT_BUFFER_END_BYTES];
    size_t end_size;
    uint64_t size;
};

/* Empties the buffer, which can then be used again. */
void output_buffer_clear(struct output_buffer *buffer);

void output_buffer_add(struct output_buffer *buffer, Bytes data);

/* Returns the whole output as text if it has at most `size_max` bytes. Otherwise it returns that
 * many bytes from the start and the end, with a line between them that says how much was left
 * out. */
char *output_buffer_excerpt(const struct output_buffer *buffer, size_t size_max,
                            struct arena *arena);
