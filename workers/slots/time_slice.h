/* time_slice.h: Decides how long a new job keeps its slot before it has to yield.
 *
 * A job that hangs looks the same as one that only takes long, so the slice adapts to what recent
 * jobs did. It starts at a second. It shrinks as long jobs pile up, so that a short job behind many
 * of them starts soon. It grows when long jobs do complete, so that such work is not
 * interrupted. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Records how long the jobs that completed recently needed. It starts zeroed. */
struct slice_history {
    int64_t needed_ms;
    int64_t until_ms;
};

void slice_history_note(struct slice_history *history, int64_t ran_ms, int64_t now_ms);

/* Returns the shortest slice for a job. One that has run for longer is assumed to hang. A wall
 * limit of 0 means none. */
int64_t slice_shortest_ms(const struct slice_history *history, int64_t wall_limit_ms,
                          bool has_alarm, int64_t now_ms);

/* Returns how long a new job keeps its slot even while it sleeps, so that a short wait does not
 * cause another sandbox to be built. The time shrinks as more jobs have yielded. */
int64_t slice_sleep_grace_ms(uint32_t slots, uint32_t yielded_jobs);

/* Returns the length of a slice, from the shortest slice and the number of long jobs. */
int64_t slice_length_ms(int64_t shortest_ms, uint32_t slots, uint32_t long_jobs);
