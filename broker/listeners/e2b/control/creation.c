/* Makes sandboxes, from a template or as forks. */
#include <sys/param.h>

#include "authz/policy/delegation.h"
#include "base/text.h"
#include "broker/held/lifecycle.h"
#include "broker/listeners/e2b/control/handlers.h"
#include "broker/listeners/e2b/core/access.h"
#include "broker/listeners/e2b/core/answer.h"
#include "broker/listeners/e2b/core/sandbox.h"
#include "broker/listeners/e2b/core/saved_memory.h"
#include "broker/listeners/e2b/core/template.h"
#include "proto/model/image.h"

#define KEY_SIZE 21
#define FORKS_MAX 100
/* The SDKs have no word for a profile, so this entry of the metadata names one. */
#define METADATA_PROFILE "sandgate_profile"

/* A repeated request gets the same key, and so the same sandbox. */
static char *key_new(const char *idempotency_key, struct arena *arena)
{
    char digits[DIGEST_TEXT_SIZE];

    if (text_is_empty(idempotency_key))
        identifier_random(digits, KEY_SIZE);
    else
        digest_of(bytes_of_text(idempotency_key), digits);
    return arena_copy(arena, digits, KEY_SIZE - 1);
}

static int metadata_apply(PbAcquireRequest *acquire, const PbE2bCreation *creation,
                          struct arena *arena, struct error *error)
{
    struct labels metadata = {(Label **)creation->metadata, creation->n_metadata};

    if (labels_check(metadata, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < metadata.count; i++) {
        if (text_starts_with(metadata.items[i]->key, E2B_LABEL_PREFIX))
            return error_set(error, ERROR_E2B_UNSUPPORTED,
                             "metadata whose name starts with " E2B_LABEL_PREFIX);
        message_map_put(acquire, "labels", metadata.items[i]->key, metadata.items[i]->value, arena);
    }
    acquire->profile = text_or_empty(labels_find(metadata, METADATA_PROFILE));
    return 0;
}

static void lifetime_apply(PbAcquireRequest *acquire, const PbE2bCreation *creation,
                           struct arena *arena)
{
    bool drops_memory = creation->pause_mode_case != 0 && !creation->auto_pause_memory;

    acquire->lifetime_seconds =
        creation->lifetime_case != 0 ? MAX(creation->timeout, 1) : E2B_TIMEOUT_USUAL_SECONDS;
    if (creation->auto_pause)
        acquire->at_expiry = drops_memory ? EXPIRY_STOP : EXPIRY_PAUSE;
    if (creation->auto_resume != NULL && creation->auto_resume->enabled)
        message_map_put(
            acquire, "labels", E2B_LABEL_RESUME,
            arena_format(arena, "%u", MAX(acquire->lifetime_seconds, E2B_TIMEOUT_USUAL_SECONDS)),
            arena);
}

static int network_apply(PbAcquireRequest *acquire, const PbE2bCreation *creation,
                         struct arena *arena, struct error *error)
{
    const PbE2bNetwork *given = creation->network;
    PbSandboxNetwork *network = pb_sandbox_network_new(arena);

    if (e2b_network_read(given, creation->internet_case != 0 && !creation->allow_internet_access,
                         network, error) < 0)
        return -EINVAL;
    acquire->offline = network->offline;
    acquire->only_hosts = network->only_hosts;
    acquire->n_only_hosts = network->n_only_hosts;
    if (given != NULL && given->traffic_case != 0 && !given->allow_public_traffic)
        message_map_put(acquire, "labels", E2B_LABEL_PRIVATE, "yes", arena);
    return 0;
}

static void on_token_got(struct e2b_request *request)
{
    e2b_answer(request, HTTP_STATUS_CREATED, e2b_connection_json(request));
}

static void on_failure_released(struct e2b_request *request)
{
    e2b_refuse(request, request->state);
}

/* A sandbox that its worker could not start would otherwise stay in the list. */
static void failure_release(struct e2b_request *request)
{
    const struct sandbox *left =
        sandbox_find(&request->broker->sandboxes, owner_of(e2b_principal(request), request->arena),
                     request->key);
    PbSandboxRequest *release = pb_sandbox_request_new(request->arena);

    request->state = arena_copy(request->arena, request->error, sizeof(*request->error));
    release->sandbox = request->key;
    if (left != NULL && left->record->n_access_tokens == 0)
        e2b_try(request, CALL_RELEASE, release, on_failure_released);
    else
        on_failure_released(request);
}

static void on_acquired(struct e2b_request *request)
{
    if (request->error != NULL) {
        failure_release(request);
        return;
    }
    request->sandbox = message_copy(request->arena, request->response);
    e2b_call(request, CALL_GET_ACCESS_TOKEN, e2b_sandbox_named(request), on_token_got);
}

static PbForkRequest *fork_of_memory(const PbAcquireRequest *acquire, struct arena *arena)
{
    PbForkRequest *fork = pb_fork_request_new(arena);
    PbForkSettings *settings = fork->settings = pb_fork_settings_new(arena);

    fork->sandbox = e2b_memory_key(acquire->image, arena);
    fork->new_sandbox = fork->idempotency_key = acquire->sandbox;
    settings->labels = (PbForkSettingsLabelsEntry **)acquire->labels;
    settings->n_labels = acquire->n_labels;
    settings->lifetime_seconds = acquire->lifetime_seconds;
    settings->at_expiry = acquire->at_expiry;
    settings->env = (PbForkSettingsEnvEntry **)acquire->env;
    settings->n_env = acquire->n_env;
    settings->network = pb_sandbox_network_new(arena);
    settings->network->offline = acquire->offline;
    settings->network->only_hosts = acquire->only_hosts;
    settings->network->n_only_hosts = acquire->n_only_hosts;
    return fork;
}

/* A fork starts at its first use, so Acquire resumes its processes. */
static void on_memory_forked(struct e2b_request *request)
{
    PbAcquireRequest *acquire = pb_acquire_request_new(request->arena);

    acquire->sandbox = request->key;
    if (request->error != NULL)
        failure_release(request);
    else
        e2b_try(request, CALL_ACQUIRE, acquire, on_acquired);
}

/* Processes can go on only under the profile and the limits that they had. */
static bool memory_suits(const PbSandbox *memory, const PbE2bCreation *creation,
                         const PbAcquireRequest *acquire)
{
    return creation->cpu_count == 0 && creation->memorymb == 0 &&
           text_equal(memory->profile,
                      text_is_empty(acquire->profile) ? PROFILE_DEFAULT : acquire->profile);
}

static void on_memory_found(struct e2b_request *request)
{
    const PbSandbox *memory = e2b_memory_found(request);
    const PbAcquireRequest *acquire = request->state;

    if (request->error != NULL && request->error->retryable)
        e2b_refuse(request, request->error);
    else if (memory != NULL && memory_suits(memory, request->body, acquire))
        e2b_try(request, CALL_FORK, fork_of_memory(acquire, request->arena), on_memory_forked);
    else
        e2b_try(request, CALL_ACQUIRE, acquire, on_acquired);
}

static void on_image_found(struct e2b_request *request)
{
    const PbE2bCreation *creation = request->body;
    PbAcquireRequest *acquire = request->state;

    if (request->image == NULL && !e2b_template_is_default(creation->templateid)) {
        e2b_fail(request, ERROR_E2B_NOT_FOUND, creation->templateid, "template");
        return;
    }
    if (request->image != NULL)
        acquire->image = e2b_image_name(creation->templateid, request->arena);
    e2b_image_apply_size(request, acquire->limits);
    if (request->image != NULL && text_starts_with(request->image->source, IMAGE_SOURCE_SANDBOX))
        e2b_memory_find(request, acquire->image, on_memory_found);
    else
        e2b_try(request, CALL_ACQUIRE, acquire, on_acquired);
}

void e2b_create(struct e2b_request *request)
{
    const PbE2bCreation *creation = request->body;
    struct arena *arena = request->arena;
    PbAcquireRequest *acquire = request->state = pb_acquire_request_new(arena);
    struct error error;

    if (metadata_apply(acquire, creation, arena, &error) < 0 ||
        network_apply(acquire, creation, arena, &error) < 0) {
        e2b_refuse(request, &error);
        return;
    }
    lifetime_apply(acquire, creation, arena);
    message_map_put(acquire, "labels", E2B_LABEL_TEMPLATE, creation->templateid, arena);
    acquire->sandbox = request->key = key_new(e2b_header(request, "Idempotency-Key"), arena);
    acquire->login = E2B_LOGIN;
    acquire->env = (PbAcquireRequestEnvEntry **)creation->env_vars;
    acquire->n_env = creation->n_env_vars;
    acquire->limits = pb_limits_new(arena);
    acquire->limits->cpus = creation->cpu_count;
    acquire->limits->memory_mib = creation->memorymb;
    e2b_image_find(request, creation->templateid, on_image_found);
}

static void fork_next(struct e2b_request *request);

/* Once a fork exists, a failure is reported in its place in the list. */
static bool fork_has_failed(struct e2b_request *request)
{
    if (request->error == NULL)
        return false;
    if (json_array_size(request->result) == 0) {
        e2b_refuse(request, request->error);
        return true;
    }
    json_array_append_new(request->result,
                          json_pack("{so}", "error", e2b_error_json(request, request->error)));
    fork_next(request);
    return true;
}

static void on_fork_token_got(struct e2b_request *request)
{
    if (fork_has_failed(request))
        return;
    json_array_append_new(request->result,
                          json_pack("{so}", "sandbox", e2b_connection_json(request)));
    fork_next(request);
}

static void on_fork_started(struct e2b_request *request)
{
    if (!fork_has_failed(request))
        e2b_try(request, CALL_GET_ACCESS_TOKEN, e2b_sandbox_named(request), on_fork_token_got);
}

/* Saved processes must go on although the caller may never send their sandbox a command. */
static void on_fork_timed(struct e2b_request *request)
{
    PbAcquireRequest *acquire = pb_acquire_request_new(request->arena);

    acquire->sandbox = request->key;
    if (request->sandbox->keeps_processes)
        e2b_try(request, CALL_ACQUIRE, acquire, on_fork_started);
    else
        on_fork_started(request);
}

static void on_forked(struct e2b_request *request)
{
    const PbE2bFork *wanted = request->body;

    if (fork_has_failed(request))
        return;
    request->sandbox = message_copy(request->arena, request->response);
    e2b_lifetime_set(request, wanted->timeout != 0 ? wanted->timeout : E2B_TIMEOUT_USUAL_SECONDS,
                     on_fork_timed);
}

static void fork_next(struct e2b_request *request)
{
    const PbE2bFork *wanted = request->body;
    PbForkRequest *fork = pb_fork_request_new(request->arena);

    if (json_array_size(request->result) >= MAX(wanted->count, 1)) {
        e2b_answer(request, HTTP_STATUS_CREATED, TAKE_POINTER(request->result));
        return;
    }
    fork->sandbox = request->parameters[0];
    fork->new_sandbox = request->key = key_new("", request->arena);
    e2b_try(request, CALL_FORK, fork, on_forked);
}

void e2b_fork(struct e2b_request *request)
{
    if (((const PbE2bFork *)request->body)->count > FORKS_MAX) {
        e2b_fail(request, ERROR_TOO_LARGE, "count", "100", "Ask for fewer forks at once");
        return;
    }
    request->result = json_array();
    fork_next(request);
}
