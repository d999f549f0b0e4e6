#include "broker/watch/meter.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/cluster.h"

#define SAMPLE_INTERVAL_MS 2000

const double bucket_seconds[BUCKET_COUNT] = {0.001, 0.0025, 0.01, 0.025, 0.1, 0.25,
                                             1,     2.5,    10,   60,    300, 1800};

static uint32_t running_count(const struct broker *broker)
{
    return (uint32_t)(broker->registry.by_id.count - broker->registry.waiting_jobs);
}

static void on_sample_due(int fd, short what, void *context)
{
    struct meter *meter = context;
    PbLoadSample *sample = &meter->samples[meter->sample_count++ % SAMPLES_KEPT];

    *sample = meter->open_sample;
    sample->waiting_jobs = (uint32_t)meter->broker->registry.waiting_jobs;
    sample->running_jobs = running_count(meter->broker);
    sample->queue_ms /= MAX(sample->finished_jobs, 1);
    sample->wall_ms /= MAX(sample->finished_jobs, 1);
    protobuf_c_message_init(PB_LOAD_SAMPLE, &meter->open_sample);
}

struct meter *meter_new(struct broker *broker)
{
    struct meter *meter = memory_new(sizeof(*meter));

    meter->broker = broker;
    meter->timer = loop_repeat(broker->loop, SAMPLE_INTERVAL_MS, on_sample_due, meter);
    protobuf_c_message_init(PB_LOAD_SAMPLE, &meter->open_sample);
    return meter;
}

void meter_free(struct meter *meter)
{
    loop_forget(&meter->timer);
    free(meter);
}

/* A worker names a verdict, so its letters are checked before it becomes a label. */
static void counter_add(struct counters *counters, const char *label)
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

void meter_count_result(struct meter *meter, const PbResult *result)
{
    counter_add(&meter->verdicts, result->verdict);
    histogram_add(&meter->queue_time, result->usage->queue_ms);
    histogram_add(&meter->wall_time, result->usage->wall_ms);
    meter->open_sample.finished_jobs++;
    meter->open_sample.queue_ms += result->usage->queue_ms;
    meter->open_sample.wall_ms += result->usage->wall_ms;
}

void meter_count_denial(struct meter *meter, const struct error *error)
{
    counter_add(&meter->denials, error->code);
}

PbBrokerStatus *meter_describe_broker(const struct broker *broker, struct arena *arena)
{
    PbBrokerStatus *status = pb_broker_status_new(arena);
    char host_name[HOST_NAME_MAX + 1] = "";

    gethostname(host_name, sizeof(host_name) - 1);
    status->broker_id = (char *)cluster_own_id(broker->cluster);
    status->name = text_from_bytes(arena, host_name, strlen(host_name));
    status->version = SANDGATE_VERSION;
    status->policy =
        arena_copy(arena, broker->authority.policy->fingerprint, FINGERPRINT_SHORT_LENGTH);
    status->waiting_jobs = (uint32_t)broker->registry.waiting_jobs;
    status->running_jobs = running_count(broker);
    return status;
}

void meter_add_samples(struct meter *meter, PbStatus *status, struct arena *arena)
{
    for (size_t i = meter->sample_count - MIN(meter->sample_count, SAMPLES_KEPT);
         i < meter->sample_count; i++)
        ARENA_APPEND(arena, status->samples, status->n_samples, &meter->samples[i % SAMPLES_KEPT]);
}
