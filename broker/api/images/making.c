#include "authz/needs.h"
#include "authz/policy/image_rules.h"
#include "authz/providers/roles.h"
#include "base/text.h"
#include "broker/api/images/handlers.h"
#include "broker/api/sandboxes/handlers.h"
#include "broker/job/request.h"
#include "proto/dockerfile/dockerfile.h"

#define SOURCE_BYTES_MAX (4 * KIB)
#define BUILD_ARGS_MAX 256

static int needs_add_image(struct call *call, PbNeeds *needs, const char *name, struct error *error)
{
    if (image_name_check("name", name, error) < 0)
        return -EINVAL;
    needs->made_image =
        image_full_name(image_owner_of(call->principal, call->arena), name, call->arena);
    ARENA_APPEND(call->arena, needs->tools, needs->n_tools, TOOL_IMAGE);
    return image_reference_check("name", needs->made_image, error);
}

/* `job` has the settings that the request gives. */
static int job_complete(struct call *call, PbJob *job, const char *name, PbNeeds **ret_needs,
                        struct error *error)
{
    call->operation = call->method->operation;
    call->new_job = job;
    job->profile = (char *)CALL_TEXT(call, profile);
    job->idempotency_key = (char *)CALL_TEXT(call, idempotency_key);
    job->stdin_bytes = operation_pack_request(call);
    if (request_validate_settings(job, core_bounds(call->core), error) < 0)
        return -EINVAL;

    PbNeeds *needs = *ret_needs = needs_of(job, call->core->authority.policy, call->arena);
    call->authz_request.needs = needs;
    needs->image = "";
    return needs_add_image(call, needs, name, error);
}

int add_image_prepare(struct call *call, struct error *error)
{
    PbAddImageRequest *request = call->request;
    PbJob *job = pb_job_new(call->arena);
    PbNeeds *needs = NULL;

    if (field_require("source", request->source, error) < 0)
        return -EINVAL;
    if (strlen(request->source) + strlen(request->tag) > SOURCE_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "source", "4KiB", "Shorten it");
    job->attached = request->attached;
    job->stdin_open = !image_is_remote(request->source);
    if (job_complete(call, job, request->name, &needs, error) < 0)
        return -EINVAL;
    needs->has_insecure_registry = request->insecure;
    if (job->stdin_open)
        return 0;
    needs->base_images = &request->source;
    needs->n_base_images = 1;
    return image_reference_check("source", request->source, error);
}

int build_image_prepare(struct call *call, struct error *error)
{
    const PbBuildImageRequest *request = call->request;
    PbJob *job = pb_job_new(call->arena);
    PbNeeds *needs = NULL;
    struct dockerfile dockerfile;

    if (request->context_follows && request->context.len > 0)
        return error_set(error, ERROR_INVALID_VALUE, "context", "is given beside 'context_follows'",
                         "Keep one of the two");
    if (request->n_build_args > BUILD_ARGS_MAX)
        return error_set(error, ERROR_TOO_LARGE, "build_args", "256", "Give fewer");
    job->attached = request->attached;
    job->stdin_open = request->context_follows;
    job->limits = request->limits;
    job->isolation = request->isolation;
    job->allow_hosts = request->allow_hosts;
    job->n_allow_hosts = request->n_allow_hosts;
    if (job_complete(call, job, request->name, &needs, error) < 0 ||
        dockerfile_read(request, call->arena, &dockerfile, error) < 0)
        return -EINVAL;

    needs->base_images = dockerfile.bases.items;
    needs->n_base_images = dockerfile.bases.count;
    needs->has_no_program = needs->is_read_only = false;
    ARENA_APPEND(call->arena, needs->tools, needs->n_tools, TOOL_SHELL);
    return 0;
}

int commit_prepare(struct call *call, struct error *error)
{
    const PbCommitRequest *request = call->request;

    if (operation_prepare(call, error) < 0)
        return -EINVAL;
    call->new_job->attached = request->attached;
    return needs_add_image(call, (PbNeeds *)call->authz_request.needs, request->name, error);
}
