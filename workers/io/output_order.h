/* output_order.h: Remembers the latest places at which a job changed between its standard output
 * and its standard error, so that a reader can interleave the two. A zeroed structure is ready for
 * use. */
#pragma once
#include "base/arena.h"
#include "proto/model/stream.h"

struct output_order {
    uint64_t sizes[2];
    enum stream latest_stream;
    uint64_t (*switches)[2]; /* A ring of OUTPUT_SWITCHES_MAX entries. NULL before the first. */
    size_t switch_count;     /* This includes those that have been overwritten. */
};

void output_order_done(struct output_order *order);

/* Call this each time that a stream grows. It ignores the "fetched" stream. */
void output_order_add(struct output_order *order, enum stream stream, size_t size);

/* Returns NULL if the job has written to only one stream. */
PbOutputOrder *output_order_describe(const struct output_order *order, struct arena *arena);
