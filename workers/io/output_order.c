#include "workers/io/output_order.h"

#include <sys/param.h>

#include "proto/message.h"

void output_order_done(struct output_order *order)
{
    free(order->switches);
}

void output_order_add(struct output_order *order, enum stream stream, size_t size)
{
    if (stream > STREAM_STDERR || size == 0)
        return;
    if (stream != order->latest_stream && order->sizes[order->latest_stream] > 0) {
        if (order->switches == NULL)
            order->switches = memory_new(OUTPUT_SWITCHES_MAX * sizeof(*order->switches));
        memcpy(order->switches[order->switch_count++ % OUTPUT_SWITCHES_MAX], order->sizes,
               sizeof(order->sizes));
    }
    order->latest_stream = stream;
    order->sizes[stream] += size;
}

PbOutputOrder *output_order_describe(const struct output_order *order, struct arena *arena)
{
    if (order->switch_count == 0)
        return NULL;

    PbOutputOrder *described = pb_output_order_new(arena);
    for (size_t i = order->switch_count - MIN(order->switch_count, OUTPUT_SWITCHES_MAX);
         i < order->switch_count; i++) {
        PbOffsets *sizes = pb_offsets_new(arena);

        sizes->stdout = order->switches[i % OUTPUT_SWITCHES_MAX][STREAM_STDOUT];
        sizes->stderr = order->switches[i % OUTPUT_SWITCHES_MAX][STREAM_STDERR];
        ARENA_APPEND(arena, described->switches, described->n_switches, sizes);
    }
    return described;
}
