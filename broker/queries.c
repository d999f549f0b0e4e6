#include "broker/queries.h"

#include "authz/query.h"
#include "base/text.h"
#include "broker/audit.h"

void who_am_i_handle(struct call *call)
{
    call->principal->user_role = (char *)call->decision.user_role;
    call_answer(call, call->principal);
}

int authorize_prepare(struct call *call, struct error *error)
{
    PbAuthorizeRequest *request = call->request;

    return query_make(request->resource, request->action, &request->target, 1,
                      &call->petition.query, error);
}

void authorize_handle(struct call *call)
{
    audit_note(call->broker->audit, call_audit_record(call, call->decision.denial));
    call_answer(call, query_answer(&call->decision, call->arena));
}

void authorize_describe(const void *request, PbAuditRecord *record, struct arena *arena)
{
    const PbAuthorizeRequest *asked = request;
    const char *text = arena_format(arena, "%.16s %.256s", asked->resource, asked->target);

    record->summary = text_shorten(arena, text, SUMMARY_BYTES_MAX);
}

int filter_prepare(struct call *call, struct error *error)
{
    const PbFilterRequest *request = call->request;

    return query_make(request->resource, request->action, request->candidates,
                      request->n_candidates, &call->petition.query, error);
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

void filter_describe(const void *request, PbAuditRecord *record, struct arena *arena)
{
    const PbFilterRequest *asked = request;
    const char *text =
        arena_format(arena, "%zu of the kind %.16s", asked->n_candidates, asked->resource);

    record->summary = text_shorten(arena, text, SUMMARY_BYTES_MAX);
}
