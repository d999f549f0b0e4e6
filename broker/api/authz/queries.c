#include "broker/api/authz/queries.h"

#include "authz/query.h"
#include "base/text.h"
#include "broker/core/audit.h"

void who_am_i_handle(struct call *call)
{
    call->principal->user_role = (char *)call->decision.user_role;
    call_answer(call, call->principal);
}

int authorize_prepare(struct call *call, struct error *error)
{
    PbAuthorizeRequest *request = call->request;

    return query_make(request->resource, request->action, &request->target, 1,
                      &call->authz_request.query, error);
}

/* The digest covers the limits that actually apply, because a preset's figures are not written in
 * the configuration. */
static char *profile_digest(const struct policy *policy, const char *name, struct arena *arena)
{
    const struct profile *profile = index_find(&policy->profiles, name);
    PbConfig *settings = pb_config_new(arena);

    if (profile == NULL)
        return "";

    PbProfile others = *profile->given;
    others.resources = NULL;
    settings->languages = policy->config->languages;
    settings->n_languages = policy->config->n_languages;

    const void *parts[] = {&profile->limits, &others, settings};
    char digests[COUNT_OF(parts)][DIGEST_TEXT_SIZE];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        digest_of(message_pack(arena, parts[i]), digests[i]);
    return digest_of(bytes_of(digests, sizeof(digests)), arena_take(arena, DIGEST_TEXT_SIZE));
}

void authorize_handle(struct call *call)
{
    const struct access_query *query = &call->authz_request.query;
    PbAuthorizeResponse *response = query_answer(&call->decision, call->arena);

    if (response->allowed && query->resource == RESOURCE_PROFILE)
        response->profile_digest =
            profile_digest(call->core->authority.policy, query->targets[0], call->arena);
    audit_note(call->core->audit, call_audit_record(call, call->decision.denial));
    call_answer(call, response);
}

const char *authorize_summarize(const struct call *call)
{
    const PbAuthorizeRequest *asked = call->request;

    return arena_format(call->arena, "%.16s %.256s", asked->resource, asked->target);
}

int filter_prepare(struct call *call, struct error *error)
{
    const PbFilterRequest *request = call->request;

    return query_make(request->resource, request->action, request->candidates,
                      request->n_candidates, &call->authz_request.query, error);
}

void filter_handle(struct call *call)
{
    const PbFilterRequest *request = call->request;
    PbFilterResponse *response = pb_filter_response_new(call->arena);

    for (size_t i = 0; i < request->n_candidates; i++)
        if (call->decision.permitted[i])
            ARENA_APPEND(call->arena, response->allowed, response->n_allowed,
                         request->candidates[i]);
    call_answer(call, response);
}

const char *filter_summarize(const struct call *call)
{
    const PbFilterRequest *asked = call->request;

    return arena_format(call->arena, "%zu of the kind %.16s", asked->n_candidates, asked->resource);
}
