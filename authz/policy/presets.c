#include "authz/policy/presets.h"

#include <sys/param.h>

#include "authz/policy/values.h"
#include "base/arena.h"
#include "base/memory.h"
#include "proto/message.h"

#define OUTPUT_USUAL_KIB (16 * 1024)
#define CPUS_MAX 4096

static const char *const preset_names[] = {"normal", "constrained", "extended", NULL};

static const struct preset {
    uint32_t memory_mib;
    uint32_t tasks;
    uint32_t wall_ms;
} presets[] = {{4096, 256, 1800000}, {1024, 64, 300000}, {8192, 512, 3600000}};

/* This describes one integer limit. `highest` is the largest value that Sandgate and Linux can
 * enforce. */
static const struct limit {
    const char *name;
    size_t offset;
    uint32_t highest;
    const char *key; /* This is its key in a profile's `resources`. */
    /* This is how many of the key's milliseconds or bytes make one unit of the limit. */
    uint64_t unit;
} limit_table[] = {
    {"wall_ms", offsetof(PbLimits, wall_ms), UINT32_MAX, "timeout", 1},
    {"cpu_ms", offsetof(PbLimits, cpu_ms), UINT32_MAX, "cpu_time", 1},
    {"memory_mib", offsetof(PbLimits, memory_mib), 1U << 30, "memory", MIB},
    {"stack_mib", offsetof(PbLimits, stack_mib), 1U << 20, "stack", MIB},
    {"tasks", offsetof(PbLimits, tasks), 1U << 22, "tasks", 1},
    {"disk_mib", offsetof(PbLimits, disk_mib), 1U << 30, "disk", MIB},
    {"output_kib", offsetof(PbLimits, output_kib), GIB / KIB, "max_output", KIB},
};

static uint32_t *limit_slot(PbLimits *limits, const struct limit *limit)
{
    return (uint32_t *)((char *)limits + limit->offset);
}

static uint32_t limit_value(const PbLimits *limits, const struct limit *limit)
{
    return *limit_slot((PbLimits *)limits, limit);
}

/* Reads one limit from a profile's `resources`. Returns whether the key was given. */
static bool resource_read(const PbResources *resources, const struct limit *limit,
                          uint64_t *ret_value)
{
    const Field *field = protobuf_c_message_descriptor_get_field_by_name(PB_RESOURCES, limit->key);
    const void *slot = (const char *)resources + field->offset;

    if (field->type == PROTOBUF_C_TYPE_UINT32) {
        *ret_value = *(const uint32_t *)slot;
        return *ret_value != 0;
    }
    if (*(void *const *)slot == NULL)
        return false;

    uint64_t quantity = field->descriptor == PB_SIZE ? (*(PbSize *const *)slot)->bytes
                                                     : (*(PbDuration *const *)slot)->ms;
    *ret_value = (quantity + limit->unit - 1) / limit->unit;
    return true;
}

int limits_from_resources(const PbResources *resources, const char *path, PbLimits *ret_limits,
                          struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbLimits limits = *pb_limits_new(arena);
    size_t chosen = 0;
    uint64_t value = 0;

    if (resources == NULL)
        resources = pb_resources_new(arena);
    if (setting_choose(arena_format(arena, "%s.preset", path), resources->preset, preset_names,
                       &chosen, error) < 0)
        return -EINVAL;
    if (!(resources->cpus >= 0 && resources->cpus <= CPUS_MAX))
        return error_set(error, ERROR_INVALID_VALUE, arena_format(arena, "%s.cpus", path),
                         "is out of range", "Give it a number of cores, like 0.5 or 2");

    limits.memory_mib = presets[chosen].memory_mib;
    limits.tasks = presets[chosen].tasks;
    limits.wall_ms = presets[chosen].wall_ms;
    limits.output_kib = OUTPUT_USUAL_KIB;
    limits.cpus = resources->cpus;
    for (const struct limit *limit = limit_table; limit < limit_table + COUNT_OF(limit_table);
         limit++) {
        if (!resource_read(resources, limit, &value))
            continue;
        if (value == 0 || value > limit->highest)
            return error_set(error, ERROR_INVALID_VALUE,
                             arena_format(arena, "%s.%s", path, limit->key), "is out of range",
                             arena_format(arena, "Keep it above zero, and %s at most %u",
                                          limit->name, limit->highest));
        *limit_slot(&limits, limit) = (uint32_t)value;
    }
    *ret_limits = limits;
    return 0;
}

static int refuse(const char *name, double asked, double ceiling, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();

    return error_set(error, ERROR_LIMIT_TOO_HIGH, name, arena_format(arena, "%.10g", asked),
                     arena_format(arena, "%.10g", ceiling));
}

static uint32_t disk_usual_mib(const PbLimits *limits)
{
    return limits->disk_mib != 0 ? limits->disk_mib : MAX(limits->memory_mib / 2, 1);
}

static int limits_tighten(PbLimits *limits, const PbLimits *asked, bool may_raise,
                          struct error *error)
{
    PbLimits ceilings = *limits;

    ceilings.disk_mib = disk_usual_mib(limits);
    for (const struct limit *limit = limit_table; limit < limit_table + COUNT_OF(limit_table);
         limit++) {
        uint32_t wanted = limit_value(asked, limit);
        uint32_t ceiling = limit_value(&ceilings, limit);

        if (may_raise || ceiling == 0)
            ceiling = limit->highest;
        if (wanted > ceiling)
            return refuse(limit->name, wanted, ceiling, error);
        if (wanted != 0)
            *limit_slot(limits, limit) = wanted;
    }

    double cpus_ceiling = may_raise || ceilings.cpus == 0 ? CPUS_MAX : ceilings.cpus;
    if (!(asked->cpus >= 0 && asked->cpus <= cpus_ceiling))
        return refuse("cpus", asked->cpus, cpus_ceiling, error);
    if (asked->cpus > 0)
        limits->cpus = asked->cpus;
    return 0;
}

int limits_grant(const PbLimits *profile, const PbLimits *asked, bool may_raise,
                 PbLimits *ret_limits, struct error *error)
{
    PbLimits limits = *profile;

    if (asked != NULL && limits_tighten(&limits, asked, may_raise, error) < 0)
        return -EACCES;
    limits.disk_mib = disk_usual_mib(&limits);
    *ret_limits = limits;
    return 0;
}

int limits_grant_within(const PbLimits *sandbox, const PbLimits *asked, PbLimits *ret_limits,
                        struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbLimits limits;

    if (limits_grant(sandbox, asked, true, &limits, error) < 0)
        return -EACCES;

    const struct shared_limit {
        const char *name;
        double asked;
        double ceiling; /* Zero means that there is no ceiling. */
    } shared[] = {
        {"memory_mib", limits.memory_mib, sandbox->memory_mib},
        {"tasks", limits.tasks, sandbox->tasks},
        {"cpus", limits.cpus, sandbox->cpus},
        {"disk_mib", limits.disk_mib, sandbox->disk_mib},
    };
    for (const struct shared_limit *limit = shared; limit < shared + COUNT_OF(shared); limit++)
        if (limit->ceiling != 0 && limit->asked > limit->ceiling)
            return error_set(error, ERROR_LIMIT_ABOVE_SANDBOX, limit->name,
                             arena_format(arena, "%.10g", limit->asked),
                             arena_format(arena, "%.10g", limit->ceiling));
    *ret_limits = limits;
    return 0;
}
