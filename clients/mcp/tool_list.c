/* This file answers tools/list. Every tool needs the sandbox and the profile, so those two
 * permissions are checked first. */
#include "clients/mcp/tool_list.h"

#include "base/string_list.h"
#include "base/text.h"
#include "clients/mcp/tools.h"

static bool tool_is_offered(const struct mcp_tool *tool, const struct string_list *rights)
{
    for (size_t i = 0; i < MCP_RIGHTS_MAX && tool->rights[i] != NULL; i++)
        if (string_list_has(rights, tool->rights[i]))
            return true;
    return false;
}

static void tool_list_answer(struct mcp_request *request, const struct string_list *rights)
{
    json_t *tools = json_array();
    json_t *result = json_pack("{so}", "tools", tools);

    for (const struct mcp_tool *const *tool = mcp_tools; *tool != NULL; tool++)
        if (tool_is_offered(*tool, rights))
            json_array_append_new(tools, mcp_tool_describe(*tool));

    /* The list must not be cached, because the policy may be reloaded at any time. */
    if (request->is_stateless)
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
    mcp_request_answer(request, result);
}

static void tool_list_answer_empty(struct mcp_request *request, const struct error *error)
{
    if (error == NULL || text_equal(error->category, CATEGORY_DENIED))
        tool_list_answer(request, &(struct string_list){0});
    else
        mcp_request_fail(request, RPC_INTERNAL_ERROR, mcp_error_text(error, request->arena), NULL);
}

static void on_filtered(void *context, void *response, const struct error *error)
{
    const PbFilterResponse *filtered = response;

    if (error != NULL)
        tool_list_answer_empty(context, error);
    else
        tool_list_answer(context, &(struct string_list){filtered->allowed, filtered->n_allowed});
}

static void rights_ask(struct mcp_request *request)
{
    PbFilterRequest *filter = pb_filter_request_new(request->arena);
    struct string_list rights = {0};

    for (const struct mcp_tool *const *tool = mcp_tools; *tool != NULL; tool++)
        for (size_t i = 0; i < MCP_RIGHTS_MAX && (*tool)->rights[i] != NULL; i++)
            if (!string_list_has(&rights, (*tool)->rights[i]))
                string_list_add(&rights, request->arena, "%s", (*tool)->rights[i]);

    filter->resource = "tool";
    filter->candidates = rights.items;
    filter->n_candidates = rights.count;
    mcp_request_ask(request, CALL_FILTER, filter, on_filtered);
}

static void resource_ask(struct mcp_request *request, char *resource, char *target,
                         channel_done_fn *on_done)
{
    PbAuthorizeRequest *question = pb_authorize_request_new(request->arena);

    question->resource = resource;
    question->target = target;
    mcp_request_ask(request, CALL_AUTHORIZE, question, on_done);
}

static void on_profile_judged(void *context, void *response, const struct error *error)
{
    if (error != NULL || !((const PbAuthorizeResponse *)response)->allowed)
        tool_list_answer_empty(context, error);
    else
        rights_ask(context);
}

static void on_sandbox_judged(void *context, void *response, const struct error *error)
{
    struct mcp_request *request = context;
    const struct mcp_server *server = request->server;

    if (error != NULL || !((const PbAuthorizeResponse *)response)->allowed)
        tool_list_answer_empty(request, error);
    else if (!text_is_empty(server->profile))
        resource_ask(request, "profile", server->profile, on_profile_judged);
    else if (server->owns_sandbox)
        resource_ask(request, "profile", "default", on_profile_judged);
    /* The profile is not checked, because a named sandbox keeps the one that it was created
     * with. */
    else
        rights_ask(request);
}

void tool_list_handle(struct mcp_request *request)
{
    resource_ask(request, "sandbox", "", on_sandbox_judged);
}
