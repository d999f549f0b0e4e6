#include "broker/core/counters.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

const double bucket_seconds[BUCKET_COUNT] = {0.001, 0.0025, 0.01, 0.025, 0.1, 0.25,
                                             1,     2.5,    10,   60,    300, 1800};

void counters_take_sample(struct counters *counters, uint32_t waiting_jobs, uint32_t running_jobs)
{
    PbLoadSample *sample = &counters->samples[counters->sample_count++ % SAMPLES_KEPT];

    *sample = TAKE(counters->open_sample, (PbLoadSample){0});
    sample->base.descriptor = PB_LOAD_SAMPLE;
    sample->waiting_jobs = waiting_jobs;
    sample->running_jobs = running_jobs;
    sample->queue_ms /= MAX(sample->finished_jobs, 1);
    sample->wall_ms /= MAX(sample->finished_jobs, 1);
}

/* A verdict comes from a worker, so its characters are checked before it is used as a label. */
static void counter_add(struct labelled_counter *counters, const char *label)
{
    bool is_plain = label[strspn(label, "abcdefghijklmnopqrstuvwxyz._")] == '\0' &&
                    strlen(label) < sizeof(counters->entries[0].label);
    size_t at = 0;

    if (!is_plain)
        label = "invalid";
    while (at < MIN(counters->count, LABELS_MAX - 1) &&
           !text_equal(counters->entries[at].label, label))
        at++;
    if (at == counters->count)
        text_copy(counters->entries[counters->count++].label, sizeof(counters->entries[0].label),
                  at == LABELS_MAX - 1 ? "other" : label);
    counters->entries[at].count++;
}

static void histogram_add(struct histogram *histogram, double ms)
{
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        histogram->buckets[i] += ms / SECOND_MS <= bucket_seconds[i];
    histogram->count++;
    histogram->seconds += ms / SECOND_MS;
}

void counters_add_result(struct counters *counters, const PbResult *result)
{
    counter_add(&counters->verdicts, result->verdict);
    histogram_add(&counters->queue_time, result->usage->queue_ms);
    histogram_add(&counters->wall_time, result->usage->wall_ms);
    counters->open_sample.finished_jobs++;
    counters->open_sample.queue_ms += result->usage->queue_ms;
    counters->open_sample.wall_ms += result->usage->wall_ms;
}

void counters_add_denial(struct counters *counters, const struct error *error)
{
    counter_add(&counters->denials, error->code);
}

void counters_list_samples(struct counters *counters, PbStatus *status, struct arena *arena)
{
    for (size_t i = counters->sample_count - MIN(counters->sample_count, SAMPLES_KEPT);
         i < counters->sample_count; i++)
        ARENA_APPEND(arena, status->samples, status->n_samples,
                     &counters->samples[i % SAMPLES_KEPT]);
}
