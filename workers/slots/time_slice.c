#include "workers/slots/time_slice.h"

#include <sys/param.h>

#define SLICE_MIN_MS 125
#define SLICE_USUAL_MS 1000
#define SLICE_MAX_MS 10000
#define SLEEP_GRACE_MS 400
/* A job with a long wall limit is expected to take long, so its slice shrinks less. */
#define SLICES_IN_WALL_LIMIT 80

/* The history keeps the time that recent long jobs needed. A much shorter job does not replace that
 * until it has expired. */
void slice_history_note(struct slice_history *history, int64_t ran_ms, int64_t now_ms)
{
    int64_t needed_ms = MIN(ran_ms * 3 / 2, SLICE_MAX_MS);

    if (now_ms < history->until_ms && needed_ms < history->needed_ms * 3 / 4)
        return;
    history->needed_ms = needed_ms;
    history->until_ms = now_ms + 2 * needed_ms + SLICE_USUAL_MS;
}

int64_t slice_shortest_ms(const struct slice_history *history, int64_t wall_limit_ms,
                          bool has_alarm, int64_t now_ms)
{
    int64_t own_ms = wall_limit_ms != 0 ? wall_limit_ms / SLICES_IN_WALL_LIMIT : SLICE_USUAL_MS;
    int64_t needed_ms = now_ms < history->until_ms ? history->needed_ms : 0;

    /* A program's own alarm keeps running during a pause, and could make it fail. So it gets the
     * longest slice. */
    if (has_alarm)
        return SLICE_MAX_MS;
    own_ms = MIN(MAX(own_ms, SLICE_MIN_MS), SLICE_USUAL_MS);
    return MAX(own_ms, needed_ms);
}

int64_t slice_sleep_grace_ms(uint32_t slots, uint32_t yielded_jobs)
{
    return (int64_t)SLEEP_GRACE_MS * slots / (slots + yielded_jobs);
}

int64_t slice_length_ms(int64_t shortest_ms, uint32_t slots, uint32_t long_jobs)
{
    return MAX(shortest_ms, (int64_t)SLICE_USUAL_MS * slots / (slots + long_jobs));
}
