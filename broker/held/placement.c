#include "broker/held/placement.h"

#include "authz/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/held/sandbox_lifecycle.h"
#include "broker/held/sandbox_record.h"
#include "broker/held/takeover.h"
#include "broker/pool/pool.h"
#include "proto/job.h"

#define SANDBOXES_MAX 100000
#define JOBS_IN_ONE_MAX 256

static struct sandbox_record *sandbox_record_named(const struct call *call, const char *key)
{
    return sandbox_record_find(call->broker, owner_of(call->principal, call->arena), key);
}

/* For Fork, the job is in the new sandbox, and the settings are those of the old. */
static struct sandbox_record *sandbox_record_of_settings(const struct call *call)
{
    return sandbox_record_named(call, *(char **)message_member(call->request, "sandbox"));
}

static bool texts_differ(char *const *given, size_t given_count, char *const *kept,
                         size_t kept_count)
{
    for (size_t i = 0; i < given_count && given_count == kept_count; i++)
        if (!text_equal(given[i], kept[i]))
            return true;
    return given_count > 0 && given_count != kept_count;
}

static bool variables_differ(const PbJob *given, const PbJob *kept)
{
    size_t same_count = 0;

    for (size_t i = 0; i < given->n_env; i++)
        for (size_t j = 0; j < kept->n_env; j++)
            same_count += text_equal(given->env[i]->key, kept->env[j]->key) &&
                          text_equal(given->env[i]->value, kept->env[j]->value);
    return same_count != given->n_env;
}

/* The first setting that the call gives and that is not the sandbox's; NULL if there is none. */
static const char *setting_in_conflict(const struct call *call, const PbJob *kept)
{
    const PbJob *job = call->work;

    if (!text_is_empty(job->profile) && !text_equal(job->profile, kept->profile))
        return "profile";
    if (!text_is_empty(job->image) && !image_matches(job->image, kept->image) &&
        !image_matches(kept->image, job->image))
        return "image";
    if (texts_differ(job->runtimes, job->n_runtimes, kept->runtimes, kept->n_runtimes))
        return "runtimes";
    if (texts_differ(job->allow_hosts, job->n_allow_hosts, kept->allow_hosts, kept->n_allow_hosts))
        return "allow_hosts";
    if (call->id != CALL_ACQUIRE)
        return NULL;
    if (job->limits != NULL && message_size(job->limits) > 0 &&
        !bytes_equal(message_pack(call->arena, job->limits),
                     message_pack(call->arena, kept->limits)))
        return "limits";
    return variables_differ(job, kept) ? "env" : NULL;
}

static PbJob *settings_from_call(const struct call *call)
{
    const PbJob *job = call->work;
    PbJob *settings = pb_job_new(call->arena);

    settings->profile = text_is_empty(job->profile) ? PROFILE_DEFAULT : job->profile;
    settings->image = needs_image_of(job, call->broker->authority.policy, call->arena);
    settings->runtimes = job->runtimes;
    settings->n_runtimes = job->n_runtimes;
    settings->allow_hosts = job->allow_hosts;
    settings->n_allow_hosts = job->n_allow_hosts;
    settings->limits =
        call->id == CALL_ACQUIRE && job->limits != NULL ? job->limits : pb_limits_new(call->arena);
    if (call->id == CALL_ACQUIRE) {
        settings->env = job->env;
        settings->n_env = job->n_env;
    }
    return settings;
}

int placement_prepare(struct call *call, struct error *error)
{
    const struct sandbox_record *held = sandbox_record_of_settings(call);
    const PbJob *settings =
        held != NULL ? message_copy(call->arena, held->record->settings) : call->stored_settings;

    if (settings == NULL)
        settings = settings_from_call(call);

    const char *conflict = setting_in_conflict(call, settings);
    PbJob *job = call->work;

    if (call->id == CALL_CHECKPOINT &&
        !text_is_empty(((const PbSandboxRequest *)call->request)->owner))
        return error_set(error, ERROR_INVALID_VALUE, "owner", "goes only with Stop and Release",
                         "Leave it out");
    if (conflict != NULL)
        return error_set(error, ERROR_PROFILE_MISMATCH, job->sandbox, conflict);

    job->profile = settings->profile;
    /* The worker checks a digest that only the call gives. */
    if (!image_is_pinned(job->image))
        job->image = settings->image;
    job->runtimes = settings->runtimes;
    job->n_runtimes = settings->n_runtimes;
    job->allow_hosts = settings->allow_hosts;
    job->n_allow_hosts = settings->n_allow_hosts;
    if (job_has_program(job) && settings->n_env > 0)
        job_inherit_variables(job, settings, call->arena);

    PbNeeds *needs = needs_of(job, call->broker->authority.policy, call->arena);
    needs->sandbox_limits = settings->limits;
    needs->image = job->image;
    call->authz_request.needs = needs;
    return 0;
}

bool placement_adds_sandbox(const struct call *call)
{
    return call->work != NULL && !text_is_empty(call->work->sandbox) &&
           sandbox_record_named(call, call->work->sandbox) == NULL;
}

static int sandbox_record_make(struct call *call, const struct sandbox_record *source,
                               struct sandbox_record **ret_held, struct error *error)
{
    const struct grant_parameters *parameters = grant_parameters(call->decision.grant);
    PbSandboxRecord *record = pb_sandbox_record_new(call->arena);
    const struct worker *worker =
        source != NULL
            ? NULL
            : pool_choose_sandbox_store(call->broker->pool, parameters->environment.name,
                                        parameters->image, parameters->sandbox_limits.memory_mib);

    if (call->broker->sandbox_table->by_id.count >= SANDBOXES_MAX)
        return error_set(error, ERROR_OVERLOADED, "sandboxes");
    if (source == NULL && worker == NULL)
        return error_set(error, ERROR_NO_CAPACITY, call->work->sandbox);

    record->key = call->work->sandbox;
    record->principal = call->principal;
    record->settings = source != NULL ? source->record->settings : settings_from_call(call);
    record->environment = (char *)parameters->environment.name;
    record->sandbox_store_id =
        source != NULL ? source->record->sandbox_store_id : (char *)worker->sandbox_store_id;
    record->created_ms = record->used_ms = (uint64_t)clock_calendar_ms();
    record->is_fork = source != NULL;
    *ret_held = sandbox_record_add(call->broker, record);
    return 0;
}

static int sandbox_record_obtain(struct call *call, PbJobMetadata *metadata,
                                 struct sandbox_record **ret_held, struct error *error)
{
    const char *key = *(char **)message_member(call->request, "sandbox");
    struct sandbox_record *named = sandbox_record_of_settings(call);
    const char *conflict =
        named != NULL ? setting_in_conflict(call, named->record->settings) : NULL;

    /* It may have been made, or made anew, while an external provider was deciding. */
    if (conflict != NULL)
        return error_set(error, ERROR_PROFILE_MISMATCH, key, conflict);
    if (named != NULL && !image_matches(named->record->settings->image, call->work->image))
        return error_set(error, ERROR_PROFILE_MISMATCH, key, "image");
    if (named != NULL && !text_equal(named->record->environment,
                                     grant_parameters(call->decision.grant)->environment.name))
        return error_set(error, ERROR_PROFILE_MISMATCH, key, "environment");
    if (named == NULL && (call->id == CALL_FORK || call->id == CALL_RESTORE ||
                          call->id == CALL_CHECKPOINT || call->id == CALL_CONNECT))
        return error_set(error, ERROR_SANDBOX_NOT_FOUND, key);

    if (named != NULL)
        takeover_try(named);
    if (call->id != CALL_FORK) {
        *ret_held = named;
        return named != NULL ? 0 : sandbox_record_make(call, NULL, ret_held, error);
    }
    if (sandbox_record_named(call, call->work->sandbox) != NULL)
        return error_set(error, ERROR_SANDBOX_EXISTS, call->work->sandbox);
    metadata->source_id = arena_string(call->arena, named->id);
    return sandbox_record_make(call, named, ret_held, error);
}

/* These work on its files from outside. */
static bool operation_needs_processes(const char *operation)
{
    return !operation_is(operation, CALL_CHECKPOINT) && !operation_is(operation, CALL_RESTORE) &&
           !operation_is(operation, CALL_FORK);
}

/* The owners of the last run's processes are forgotten only here. When a sandbox is stopped, the
 * order may yet be lost on the way to its worker. */
static void sandbox_start(struct sandbox_record *held, struct worker *worker, uint32_t memory_mib)
{
    if (held->runner == NULL)
        sandbox_record_clear_process_owners(held);
    sandbox_lifecycle_count_running(held, worker, memory_mib);
}

int placement_admit(struct call *call, PbJobMetadata *metadata, struct error *error)
{
    uint32_t memory_mib = grant_parameters(call->decision.grant)->sandbox_limits.memory_mib;
    struct sandbox_record *held = NULL;

    if (sandbox_record_obtain(call, metadata, &held, error) < 0)
        return -EINVAL;
    if (held->job_count >= JOBS_IN_ONE_MAX)
        return error_set(error, ERROR_OVERLOADED, "jobs in one sandbox");

    struct worker *worker = pool_find_sandbox_store(call->broker->pool, held->record);
    if (worker != NULL && held->runner == NULL && operation_needs_processes(metadata->operation)) {
        if (!worker_has_room(worker, memory_mib))
            return error_set(error, ERROR_NO_CAPACITY, held->record->key);
        sandbox_start(held, worker, memory_mib);
    }
    metadata->sandbox_id = arena_string(call->arena, held->id);
    sandbox_record_use(held, call->principal, call->decision.grant);
    return 0;
}

static struct sandbox_record *sandbox_record_of(const struct job *job)
{
    return text_is_empty(job->metadata->sandbox_id)
               ? NULL
               : sandbox_record_find_id(job->broker, job->metadata->sandbox_id);
}

bool placement_has_left(const struct job *job)
{
    return !job_takes_slot(job) && sandbox_record_of(job) == NULL;
}

void placement_job_came(const struct job *job)
{
    struct sandbox_record *held = sandbox_record_of(job);

    if (held != NULL)
        held->job_count++;
}

void placement_job_went(const struct job *job)
{
    struct sandbox_record *held = sandbox_record_of(job);

    if (held == NULL)
        return;
    /* A sandbox that left and came back has not counted a job that was admitted meanwhile. */
    held->job_count -= held->job_count > 0;
    held->record->used_ms = (uint64_t)clock_calendar_ms();
}

void placement_job_ended(const struct job *job)
{
    struct sandbox_record *held = sandbox_record_of(job);
    const char *operation = job->metadata->operation;

    if (held == NULL || held->record->is_released)
        return;
    if (operation_is(operation, CALL_RESTORE) && held->job_count == 1)
        sandbox_lifecycle_count_running(held, NULL, 0);
    if (held->record->is_made)
        return;

    /* A worker reports what held a job only if the sandbox was there for it. */
    held->record->is_made = job->result->enforced != NULL;
    if (!held->record->is_made && (operation_is(operation, CALL_FORK) || held->job_count == 1))
        sandbox_lifecycle_release(held);
    sandbox_record_save(held, NULL, NULL);
}

struct worker *placement_worker(const struct job *job)
{
    struct sandbox_record *held = sandbox_record_of(job);

    if (held == NULL || held->record->is_released ||
        !text_equal(held->record->environment, grant_parameters(job->grant)->environment.name))
        return NULL;
    takeover_try(held);
    return pool_find_sandbox_store(job->broker->pool, held->record);
}

PbPlacement *placement_describe(const struct job *job, struct arena *arena)
{
    struct sandbox_record *held = sandbox_record_of(job);
    const struct grant_parameters *parameters = grant_parameters(job->grant);
    PbPlacement *placement = pb_placement_new(arena);

    if (operation_needs_processes(job->metadata->operation))
        sandbox_start(held, job->worker, parameters->sandbox_limits.memory_mib);

    placement->sandbox_id = arena_string(arena, held->id);
    placement->may_create = !held->record->is_made &&
                            (!held->record->is_fork || !text_is_empty(job->metadata->source_id));
    placement->limits = message_copy(arena, &parameters->sandbox_limits);
    placement->operation = arena_string(arena, job->metadata->operation);
    placement->source_id = arena_string(arena, job->metadata->source_id);
    placement->checkpoints_first = parameters->needs_checkpoint;
    placement->checkpoints_kept = (uint32_t)job->broker->authority.policy->bounds.checkpoints;
    placement->reserve_bytes = job->broker->authority.policy->bounds.reserve_bytes;
    return placement;
}
