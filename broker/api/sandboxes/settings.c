/* Handles Get and Update for held sandboxes. */
#include "authz/policy/network.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/api/sandboxes/handlers.h"
#include "broker/held/labels.h"
#include "broker/held/lifecycle.h"

static PbJobStatus *job_describe(const struct job *job, struct arena *arena)
{
    PbJobStatus *status = job_to_status(job, arena);

    status->sizes = pb_offsets_new(arena);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        *offsets_at(status->sizes, stream) = job->sizes[stream];
    return status;
}

void get_sandbox_handle(struct call *call)
{
    const struct sandbox *sandbox = call_require_sandbox(call);
    if (sandbox == NULL)
        return;

    PbSandbox *description = sandbox_describe(sandbox->id, sandbox->record, call->arena);
    for (size_t i = 0; i < sandbox->job_count; i++) {
        const struct job *job =
            registry_find(&call->broker->scheduler.registry, sandbox->job_ids[i]);

        if (job != NULL && job->operation == OPERATION_NONE && job->phase < PHASE_FINISHING)
            ARENA_APPEND(call->arena, description->jobs, description->n_jobs,
                         job_describe(job, call->arena));
    }
    call_answer(call, description);
}

/* The worker checks this again for each job, since the profile can change. */
static int network_check(const struct call *call, const PbJob *settings,
                         const PbSandboxNetwork *wanted, struct error *error)
{
    const struct profile *profile =
        index_find(&call->core->authority.policy->profiles, settings->profile);
    PbNetwork *network = profile != NULL ? profile->given->network : NULL;

    if (settings->n_allow_hosts > 0 &&
        network_from_shortcuts(settings->allow_hosts, settings->n_allow_hosts, call->arena,
                               &network, error) < 0)
        return -EINVAL;
    return network_narrow(network, wanted->only_hosts, wanted->n_only_hosts, call->arena, &network,
                          error);
}

static void network_apply(struct sandbox *sandbox, const PbSandboxNetwork *wanted,
                          struct arena *arena)
{
    PbSandboxNetwork *present = pb_sandbox_network_new(arena);

    present->offline = sandbox->record->settings->offline;
    present->only_hosts = sandbox->record->settings->only_hosts;
    present->n_only_hosts = sandbox->record->settings->n_only_hosts;
    if (bytes_equal(message_pack(arena, present), message_pack(arena, wanted)))
        return;
    sandbox_set_network(sandbox, wanted);
    sandbox_stop(sandbox);
}

void update_sandbox_handle(struct call *call)
{
    const PbUpdateSandboxRequest *request = call->request;
    struct string_list dropped = {request->drop_labels, request->n_drop_labels};
    struct sandbox *sandbox = call_require_sandbox(call);
    struct error error;

    if (sandbox == NULL)
        return;
    if ((request->network != NULL &&
         network_check(call, sandbox->record->settings, request->network, &error) < 0) ||
        labels_change(sandbox, LABELS_OF(request), &dropped, &error) < 0) {
        call_refuse(call, &error);
        return;
    }
    if (request->lifetime_case != 0)
        sandbox_set_expiry(sandbox,
                           clock_calendar_ms() + (int64_t)request->lifetime_seconds * SECOND_MS);
    if (request->network != NULL)
        network_apply(sandbox, request->network, call->arena);
    call_answer_sandbox(call, sandbox);
}
