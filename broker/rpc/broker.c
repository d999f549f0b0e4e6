#include "broker/rpc/broker.h"

#include <limits.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "broker/held/placement.h"
#include "broker/held/recheck.h"
#include "broker/scheduler/leases.h"
#include "broker/scheduler/manifests.h"

#define SAMPLE_INTERVAL_MS 2000

static void on_token_expiry(int fd, short what, void *broker)
{
    broker_apply_tokens(broker);
}

static void on_sample_due(int fd, short what, void *context)
{
    struct broker *broker = context;
    const struct registry *registry = &broker->scheduler.registry;

    counters_take_sample(&broker->core.counters, (uint32_t)registry->waiting_jobs,
                         registry_running_jobs(registry));
}

void broker_init(struct broker *broker, struct event_base *loop,
                 const struct broker_settings *settings, struct policy *policy,
                 const struct method *methods)
{
    *broker = (struct broker){
        .methods = methods, .router = local_router, .started_ms = clock_steady_ms()};
    core_init(&broker->core, loop, settings, policy);
    scheduler_init(&broker->scheduler, &broker->core);
    sandbox_table_init(&broker->sandboxes, &broker->scheduler);
    broker->scheduler.placement = placement_for(&broker->sandboxes);
    broker->reauthorization = reauthorization_new(&broker->scheduler);
    broker->manifest_sweep = manifest_sweep_new(&broker->scheduler.pool);
    broker->token_expiry = timer_new(loop, on_token_expiry, broker);
    broker->sampling = loop_repeat(loop, SAMPLE_INTERVAL_MS, on_sample_due, broker);
    TAILQ_INIT(&broker->calls);
    TAILQ_INIT(&broker->congested);
}

void broker_done(struct broker *broker)
{
    loop_forget(&broker->token_expiry);
    loop_forget(&broker->sampling);
    reauthorization_free(broker->reauthorization);
    manifest_sweep_free(broker->manifest_sweep);
    sandbox_table_done(&broker->sandboxes);
    scheduler_done(&broker->scheduler);
    core_done(&broker->core);
}

bool broker_is_ready(const struct broker *broker)
{
    const struct core *core = &broker->core;

    return !broker->is_draining && store_is_working(core->store) && core_has_lease(core) &&
           core_has_disk_room(core, core_bounds(core)->reserve_bytes);
}

void broker_apply_policy(struct broker *broker)
{
    reauthorize_all(broker->reauthorization);
    recheck_all(&broker->sandboxes);
}

void broker_apply_tokens(struct broker *broker)
{
    int64_t next_expiry_ms = token_table_next_expiry_ms(broker->core.authority.tokens);

    broker->core.authority.generation++;
    reauthorize_tokens(broker->reauthorization);
    recheck_tokens(&broker->sandboxes);
    leases_check_tokens(&broker->scheduler);
    if (next_expiry_ms != 0)
        timer_start(broker->token_expiry, MAX(next_expiry_ms - clock_calendar_ms(), 1));
}

PbBrokerStatus *broker_describe(const struct broker *broker, struct arena *arena)
{
    PbBrokerStatus *status = pb_broker_status_new(arena);
    char host_name[HOST_NAME_MAX + 1] = "";

    gethostname(host_name, sizeof(host_name) - 1);
    status->broker_id = (char *)broker->core.coordinator.broker_id;
    status->name = text_from_bytes(arena, host_name, strlen(host_name));
    status->version = SANDGATE_VERSION;
    status->policy =
        arena_copy(arena, broker->core.authority.policy->fingerprint, FINGERPRINT_SHORT_LENGTH);
    status->waiting_jobs = (uint32_t)broker->scheduler.registry.waiting_jobs;
    status->running_jobs = registry_running_jobs(&broker->scheduler.registry);
    return status;
}
