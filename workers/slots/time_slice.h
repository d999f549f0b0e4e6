/* time_slice.h: Decides how long a new job keeps its slot before it has to yield.
 *
 * Nothing tells a job that hangs from one that only takes long, so the slice follows the evidence.
 * It starts at a second. It shrinks as long jobs pile up, so that a short job behind many of them
 * is reached soon. It grows when long jobs do complete, so that such work is not interrupted. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* What the jobs that completed lately needed. Starts zeroed. */
struct slice_history {
    int64_t needed_ms;
    int64_t until_ms;
};

void slice_history_note(struct slice_history *history, int64_t ran_ms, int64_t now_ms);

/* A job that has run for longer than this seems to hang. A wall limit of 0 is none. */
int64_t slice_shortest_ms(const struct slice_history *history, int64_t wall_limit_ms,
                          bool has_alarm, int64_t now_ms);

/* How long a new job keeps its slot even if it is asleep, so that short waits cost no sandboxes. It
 * shrinks as jobs that have yielded pile up. */
int64_t slice_sleep_grace_ms(uint32_t slots, uint32_t yielded_jobs);

/* The slice, given the shortest and how many jobs that have yielded are awake. */
int64_t slice_length_ms(int64_t shortest_ms, uint32_t slots, uint32_t long_jobs);
