#include "broker/held/admission.h"

#include "authz/needs.h"
#include "authz/policy/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/held/forks.h"
#include "broker/held/labels.h"
#include "broker/held/lifecycle.h"
#include "broker/held/takeover.h"
#include "broker/job/request.h"
#include "broker/pool/image_choice.h"
#include "proto/model/job.h"
#include "proto/model/result.h"
#include "proto/model/view.h"

#define SANDBOXES_MAX 100000
#define JOBS_IN_ONE_MAX 256

static struct sandbox *owned_find(const struct sandbox_table *table,
                                  const struct sandbox_request *request, const char *key)
{
    return sandbox_find(table, owner_of(request->principal, request->arena), key);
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

/* Returns the name of the first setting in the request that differs from the sandbox's, or NULL. */
static const char *setting_in_conflict(const struct sandbox_request *request, const PbJob *kept)
{
    const PbJob *job = request->job;

    if (!text_is_empty(job->profile) && !text_equal(job->profile, kept->profile))
        return "profile";
    if (!text_is_empty(job->image) && !image_matches(job->image, kept->image) &&
        !image_matches(kept->image, job->image))
        return "image";
    if (texts_differ(job->runtimes, job->n_runtimes, kept->runtimes, kept->n_runtimes))
        return "runtimes";
    if (texts_differ(job->allow_hosts, job->n_allow_hosts, kept->allow_hosts, kept->n_allow_hosts))
        return "allow_hosts";
    if (job_asks_for_gvisor(job) && !job_asks_for_gvisor(kept))
        return "isolation";
    if (job->offline && !kept->offline)
        return "offline";
    if (texts_differ(job->only_hosts, job->n_only_hosts, kept->only_hosts, kept->n_only_hosts))
        return "only_hosts";
    if (!text_is_empty(job->login) && !text_equal(job->login, kept->login))
        return "login";
    if (request->operation != OPERATION_ACQUIRE)
        return job->n_views > 0 && !views_equal(job, kept) ? "views" : NULL;
    if (job->limits != NULL && message_size(job->limits) > 0 &&
        !bytes_equal(message_pack(request->arena, job->limits),
                     message_pack(request->arena, kept->limits)))
        return "limits";
    return variables_differ(job, kept) ? "env" : NULL;
}

static PbJob *settings_from_request(const struct sandbox_request *request,
                                    const struct policy *policy)
{
    const PbJob *job = request->job;
    PbJob *settings = pb_job_new(request->arena);

    settings->profile = text_is_empty(job->profile) ? PROFILE_DEFAULT : job->profile;
    settings->image = needs_image_of(job, policy, request->arena);
    settings->runtimes = job->runtimes;
    settings->n_runtimes = job->n_runtimes;
    settings->allow_hosts = job->allow_hosts;
    settings->n_allow_hosts = job->n_allow_hosts;
    settings->isolation = job->isolation;
    settings->offline = job->offline;
    settings->only_hosts = job->only_hosts;
    settings->n_only_hosts = job->n_only_hosts;
    settings->login = job->login;
    settings->views = job->views;
    settings->n_views = job->n_views;
    if (request->operation == OPERATION_ACQUIRE) {
        settings->limits = job->limits;
        settings->env = job->env;
        settings->n_env = job->n_env;
    }
    if (settings->limits == NULL)
        settings->limits = pb_limits_new(request->arena);
    return settings;
}

int sandbox_apply_settings(const struct sandbox_table *table, const struct sandbox_request *request,
                           const PbJob *remote_settings, const PbNeeds **ret_needs,
                           struct error *error)
{
    const struct policy *policy = table->core->authority.policy;
    const struct sandbox *sandbox = owned_find(table, request, request->key);
    const PbJob *settings =
        sandbox != NULL ? message_copy(request->arena, sandbox->record->settings) : remote_settings;
    PbJob *job = request->job;

    if (settings == NULL)
        settings = settings_from_request(request, policy);

    const char *conflict = setting_in_conflict(request, settings);
    if (conflict != NULL)
        return error_set(error, ERROR_PROFILE_MISMATCH, job->sandbox, conflict);

    job->profile = settings->profile;
    /* If the call pins the image to a digest, the job keeps that, so that the worker checks it. */
    if (image_pin(job->image) == NULL)
        job->image = settings->image;
    job->runtimes = settings->runtimes;
    job->n_runtimes = settings->n_runtimes;
    job->allow_hosts = settings->allow_hosts;
    job->n_allow_hosts = settings->n_allow_hosts;
    job->offline = settings->offline;
    job->only_hosts = settings->only_hosts;
    job->n_only_hosts = settings->n_only_hosts;
    job->login = settings->login;
    if (job->n_views == 0) {
        job->views = settings->views;
        job->n_views = settings->n_views;
    }
    if (job_has_program(job) && settings->n_env > 0)
        job_inherit_variables(job, settings, request->arena);

    PbNeeds *needs = needs_of(job, policy, request->arena);
    needs->sandbox_limits = settings->limits;
    needs->image = job->image;
    /* The job itself is not changed, so that a repeat of the call that made the sandbox matches. */
    needs->asks_for_gvisor |= job_asks_for_gvisor(settings);
    *ret_needs = needs;
    return 0;
}

/* The bounds apply to a fork's variables together with those that it inherits. */
static int fork_settings_check(const struct sandbox_table *table,
                               const struct sandbox_request *request, const PbJob *settings,
                               struct error *error)
{
    PbJob job = *settings;

    job.sandbox = request->job->sandbox;
    return request_validate_settings(&job, core_bounds(table->core), error);
}

/* `source` is the sandbox to fork, or NULL. */
static int sandbox_create(struct sandbox_table *table, const struct sandbox_request *request,
                          const struct grant *grant, const PbJobMetadata *metadata,
                          const struct sandbox *source, struct sandbox **ret_sandbox,
                          struct error *error)
{
    const struct grant_parameters *parameters = grant_parameters(grant);
    const struct pool *pool = &table->scheduler->pool;
    PbSandboxRecord *record = pb_sandbox_record_new(request->arena);

    if (table->by_id.count >= SANDBOXES_MAX)
        return error_set(error, ERROR_OVERLOADED, "sandboxes");
    if (source != NULL) {
        fork_inherit(record, source->record, request->fork_settings, request->arena);
        if (request->fork_settings != NULL &&
            fork_settings_check(table, request, record->settings, error) < 0)
            return -EINVAL;
    } else {
        struct worker *worker = pool_choose_sandbox_store(
            pool, parameters->environment.name, images_need(pool, grant, metadata, request->arena),
            parameters->sandbox_limits.memory_mib);

        if (worker == NULL && parameters->needs_gvisor &&
            pool_lacks_gvisor(pool, parameters->environment.name))
            return error_set(error, ERROR_GVISOR_UNAVAILABLE, "isolation");
        if (worker == NULL)
            return error_set(error, ERROR_NO_CAPACITY, request->job->sandbox);
        record->settings = settings_from_request(request, table->core->authority.policy);
        record->sandbox_store_id = worker->sandbox_store_id;
    }
    /* Its files may be hostile, so it keeps gVisor even if a later caller needs none. */
    if (parameters->needs_gvisor)
        record->settings->isolation = ISOLATION_GVISOR;
    record->stored_images = metadata->stored_images;
    record->n_stored_images = metadata->n_stored_images;
    record->key = request->job->sandbox;
    record->principal = request->principal;
    record->environment = (char *)parameters->environment.name;
    record->created_ms = record->used_ms = (uint64_t)clock_calendar_ms();
    if (request->fork_settings != NULL && request->fork_settings->lifetime_seconds != 0)
        record->expires_ms =
            record->created_ms + (uint64_t)request->fork_settings->lifetime_seconds * SECOND_MS;
    *ret_sandbox = sandbox_add(table, record);
    if (record->expires_ms != 0)
        sandbox_set_expiry(*ret_sandbox, (int64_t)record->expires_ms);
    return 0;
}

/* The sandbox may have been created, or replaced, while an external provider was deciding. */
static const char *conflict_after_gate(const struct sandbox_request *request,
                                       const struct grant_parameters *parameters,
                                       const PbSandboxRecord *record)
{
    const char *conflict = setting_in_conflict(request, record->settings);

    if (conflict != NULL)
        return conflict;
    if (!image_matches(record->settings->image, request->job->image))
        return "image";
    if (job_asks_for_gvisor(record->settings) && !parameters->needs_gvisor)
        return "isolation";
    if (record->settings->offline && !request->job->offline)
        return "offline";
    /* setting_in_conflict has compared the hosts of a job that lists any. */
    if (record->settings->n_only_hosts > 0 && request->job->n_only_hosts == 0)
        return "only_hosts";
    return text_equal(record->environment, parameters->environment.name) ? NULL : "environment";
}

static int sandbox_obtain(struct sandbox_table *table, const struct sandbox_request *request,
                          const struct grant *grant, PbJobMetadata *metadata,
                          struct sandbox **ret_sandbox, struct error *error)
{
    struct sandbox *named = *ret_sandbox = owned_find(table, request, request->key);
    bool must_exist =
        request->job->must_exist || operation_type_of(request->operation)->needs_existing_sandbox;

    if (!principal_reaches(request->principal, named != NULL ? named->id : "") ||
        (named == NULL && must_exist))
        return error_set(error, ERROR_SANDBOX_NOT_FOUND, request->key);
    if (named == NULL)
        return sandbox_create(table, request, grant, metadata, NULL, ret_sandbox, error);

    const char *conflict = conflict_after_gate(request, grant_parameters(grant), named->record);
    if (conflict != NULL)
        return error_set(error, ERROR_PROFILE_MISMATCH, request->key, conflict);
    metadata->stored_images = named->record->stored_images;
    metadata->n_stored_images = named->record->n_stored_images;
    takeover_try(named);
    if (request->operation != OPERATION_FORK)
        return 0;

    if (owned_find(table, request, request->job->sandbox) != NULL)
        return error_set(error, ERROR_SANDBOX_EXISTS, request->job->sandbox);
    metadata->source_id = arena_string(request->arena, named->id);
    named->record->used_ms = (uint64_t)clock_calendar_ms();
    named->is_dirty = true;
    return sandbox_create(table, request, grant, metadata, named, ret_sandbox, error);
}

/* These settings of Acquire apply to a sandbox that exists too. */
static int acquire_apply(struct sandbox *sandbox, const PbAcquireRequest *request,
                         struct error *error)
{
    int64_t expires_ms = clock_calendar_ms() + (int64_t)request->lifetime_seconds * SECOND_MS;

    if (request->n_labels + request->lifetime_seconds == 0 && text_is_empty(request->at_expiry))
        return 0;
    if (labels_change(sandbox, LABELS_OF(request), &(struct string_list){0}, error) < 0)
        return -EINVAL;
    if (!text_is_empty(request->at_expiry))
        sandbox_set_expiry_action(sandbox, request->at_expiry);
    if (request->lifetime_seconds != 0 && expires_ms > (int64_t)sandbox->record->expires_ms)
        sandbox_set_expiry(sandbox, expires_ms);
    sandbox_save(sandbox, NULL, NULL);
    return 0;
}

/* A pause takes the lifetime away. If the next piece of an upload that was under way resumed the
 * sandbox, it would run with none. So an access token resumes its sandbox only with Acquire. */
static int pause_check(const struct sandbox *sandbox, const struct sandbox_request *request,
                       struct error *error)
{
    if (sandbox->record->is_paused && !text_is_empty(request->principal->sandbox_id) &&
        request->acquire == NULL)
        return error_set(error, ERROR_SANDBOX_NOT_FOUND, request->key);
    return 0;
}

int sandbox_admit(struct sandbox_table *table, const struct sandbox_request *request,
                  const struct grant *grant, PbJobMetadata *metadata, struct error *error)
{
    uint32_t memory_mib = grant_parameters(grant)->sandbox_limits.memory_mib;
    struct sandbox *sandbox = NULL;

    if (sandbox_obtain(table, request, grant, metadata, &sandbox, error) < 0 ||
        pause_check(sandbox, request, error) < 0 ||
        (request->acquire != NULL && acquire_apply(sandbox, request->acquire, error) < 0))
        return -EINVAL;
    if (sandbox->job_count >= JOBS_IN_ONE_MAX)
        return error_set(error, ERROR_OVERLOADED, "jobs in one sandbox");

    struct worker *worker = sandbox_home_worker(sandbox);
    bool needs_processes = !operation_type_of(request->operation)->works_while_stopped;
    if (worker != NULL && sandbox->worker == NULL && needs_processes) {
        if (!worker_has_room(worker, memory_mib))
            return error_set(error, ERROR_NO_CAPACITY, sandbox->record->key);
        sandbox_start(sandbox, worker, memory_mib);
    }
    metadata->sandbox_id = arena_string(request->arena, sandbox->id);
    if (request->acquire != NULL && request->acquire->n_views > 0 &&
        !views_equal(request->job, sandbox->record->settings))
        sandbox_set_views(sandbox, request->job);
    sandbox_use(sandbox, request->principal, grant);
    if (needs_processes && TAKE(sandbox->record->is_paused, false))
        sandbox_save(sandbox, NULL, NULL);
    return 0;
}
