#include <inttypes.h>
#include <stdio.h>

#include "broker/api/admin/handlers.h"
#include "broker/core/counters.h"
#include "broker/pool/pool.h"
#include "broker/rpc/broker.h"
#include "broker/rpc/call.h"

#define PREFIX "sandgate_"

static void family_begin(FILE *output, const char *name, const char *type, const char *help)
{
    fprintf(output, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

static void gauge_write(FILE *output, const char *name, const char *help, uint64_t value)
{
    family_begin(output, name, "gauge", help);
    fprintf(output, PREFIX "%s %" PRIu64 "\n", name, value);
}

static void counters_write(FILE *output, const char *name, const char *help, const char *label,
                           const struct labelled_counter *counters)
{
    family_begin(output, name, "counter", help);
    for (size_t i = 0; i < counters->count; i++)
        fprintf(output, PREFIX "%s{%s=\"%s\"} %" PRIu64 "\n", name, label,
                counters->entries[i].label, counters->entries[i].count);
}

static void histogram_write(FILE *output, const char *name, const char *help,
                            const struct histogram *histogram)
{
    family_begin(output, name, "histogram", help);
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        fprintf(output, PREFIX "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, bucket_seconds[i],
                histogram->buckets[i]);
    fprintf(output, PREFIX "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, histogram->count);
    fprintf(output, PREFIX "%s_sum %.6f\n", name, histogram->seconds);
    fprintf(output, PREFIX "%s_count %" PRIu64 "\n", name, histogram->count);
}

static void workers_write(FILE *output, const struct pool *pool)
{
    uint64_t ready = 0;
    uint64_t slots = 0;
    uint64_t busy_slots = 0;
    uint64_t sandboxes = 0;

    for (const struct worker *worker = TAILQ_FIRST(&pool->workers); worker != NULL;
         worker = TAILQ_NEXT(worker, link)) {
        ready += worker_is_ready(worker);
        slots += worker_is_ready(worker) ? worker->slots : 0;
        busy_slots += worker_busy_slots(worker);
        sandboxes += worker->running_sandboxes;
    }
    gauge_write(output, "workers", "Workers that take jobs.", ready);
    gauge_write(output, "slots", "The slots of those workers.", slots);
    gauge_write(output, "busy_slots", "Slots that have a job.", busy_slots);
    gauge_write(output, "running_sandboxes", "Held sandboxes that are running.", sandboxes);
}

/* The answer is in Prometheus's text format. */
void get_metrics_handle(struct call *call)
{
    const struct broker *broker = call->broker;
    const struct counters *counters = &call->core->counters;
    struct arena *arena = call->arena;
    PbMetrics *metrics = pb_metrics_new(arena);
    const PbBrokerStatus *status = broker_describe(broker, arena);
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *output = memory_require(open_memstream(&text, &size));

    gauge_write(output, "ready", "1 if /readyz says so.", broker_is_ready(broker));
    gauge_write(output, "waiting_jobs", "Jobs that have no worker yet.", status->waiting_jobs);
    gauge_write(output, "waiting_bytes", "The input of those jobs.",
                broker->scheduler.registry.waiting_bytes);
    gauge_write(output, "running_jobs", "Jobs that are with workers.", status->running_jobs);
    gauge_write(output, "disk_free_bytes", "Room in the state folder.",
                spool_room(&broker->core.spool));
    workers_write(output, &broker->scheduler.pool);
    counters_write(output, "jobs_total", "Jobs that have ended.", "verdict", &counters->verdicts);
    counters_write(output, "denials_total", "Calls that the gate refused.", "code",
                   &counters->denials);
    histogram_write(output, "queue_seconds", "How long jobs waited.", &counters->queue_time);
    histogram_write(output, "wall_seconds", "How long jobs ran.", &counters->wall_time);
    fclose(output);
    metrics->text = text;
    call_answer(call, metrics);
}
