/* counters.h: Counts the results and denials since the broker started, and keeps a short history
 * of its load. The metrics and the status page show them. A zeroed structure is ready for use. */
#pragma once
#include "base/arena.h"
#include "proto/error.h"

#define BUCKET_COUNT 12
#define LABELS_MAX 32
#define SAMPLES_KEPT 150

extern const double bucket_seconds[BUCKET_COUNT];

struct histogram {
    uint64_t buckets[BUCKET_COUNT]; /* Each counts the times that were at most its bound. */
    uint64_t count;
    double seconds;
};

/* Once the table is full, new labels are counted together as "other". */
struct labelled_counter {
    struct {
        char label[48];
        uint64_t count;
    } entries[LABELS_MAX];
    size_t count;
};

struct counters {
    struct labelled_counter verdicts;
    struct labelled_counter denials;
    struct histogram queue_time;
    struct histogram wall_time;

    PbLoadSample samples[SAMPLES_KEPT];
    size_t sample_count;
    PbLoadSample open_sample; /* The sample being gathered. Its times are sums, not yet means. */
};

void counters_add_result(struct counters *counters, const PbResult *result);
void counters_add_denial(struct counters *counters, const struct error *error);

/* Adds a sample to the history, with the results since the previous sample. */
void counters_take_sample(struct counters *counters, uint32_t waiting_jobs, uint32_t running_jobs);

void counters_list_samples(struct counters *counters, PbStatus *status, struct arena *arena);
