/* meter.h: Counts what a broker has done since it started, for its metrics. */
#pragma once
#include "broker/broker.h"

#define BUCKET_COUNT 12
#define LABELS_MAX 32
#define SAMPLES_KEPT 150

extern const double bucket_seconds[BUCKET_COUNT];

struct histogram {
    uint64_t buckets[BUCKET_COUNT]; /* Each counts all that were no longer than its bound. */
    uint64_t count;
    double seconds;
};

/* Counts by a label. Labels past the last that fits are counted under that one, as "other". */
struct counters {
    struct {
        char label[48];
        uint64_t count;
    } entries[LABELS_MAX];
    size_t count;
};

struct meter {
    struct broker *broker;
    struct counters verdicts;
    struct counters denials;
    struct histogram queue_time;
    struct histogram wall_time;

    struct event *timer;
    PbLoadSample samples[SAMPLES_KEPT];
    size_t sample_count;
    PbLoadSample open_sample; /* Its times are still sums. */
};

struct meter *meter_new(struct broker *broker);
void meter_free(struct meter *meter);

void meter_count_result(struct meter *meter, const PbResult *result);
void meter_count_denial(struct meter *meter, const struct error *error);

PbBrokerStatus *meter_describe_broker(const struct broker *broker, struct arena *arena);
void meter_add_samples(struct meter *meter, PbStatus *status, struct arena *arena);

/* metrics.c: in Prometheus's text format. */
char *metrics_write(const struct broker *broker, struct arena *arena);
