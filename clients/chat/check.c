#include "clients/chat/check.h"

#include <stdio.h>

#include "authz/providers/roles.h"
#include "base/text.h"

struct trial {
    const char *subject;
    bool has_passed;
};

static void line_print(const char *party, const char *subject, const char *problem)
{
    if (problem == NULL)
        printf("%s: %s: ok\n", party, subject);
    else
        printf("%s: %s: %s%s\n", party, subject, problem, text_ends_with(problem, ".") ? "" : ".");
    fflush(stdout);
}

static void on_tried(void *context, const struct api_task *task)
{
    struct trial *trial = context;

    trial->has_passed = task->outcome == API_OK;
    line_print(task->tenant->vendor->name, trial->subject,
               trial->has_passed ? NULL : task->problem);
}

static bool vendor_try(const struct bridge *bridge, struct tenant *tenant, const char *subject,
                       void (*start)(struct api_task *task))
{
    struct trial trial = {subject};
    struct api_task *task = NULL;

    start(api_task_new(tenant, NULL, on_tried, &trial, &task));
    while (task != NULL)
        event_base_loop(bridge->loop, EVLOOP_ONCE);
    return trial.has_passed;
}

static bool tenant_check(const struct bridge *bridge, struct tenant *tenant)
{
    const struct vendor *vendor = tenant->vendor;

    if (!vendor_try(bridge, tenant, "credentials", vendor->sign_in))
        return false;

    bool has_permissions = vendor_try(bridge, tenant, "permissions", vendor->check_permissions);
    return (!tenant->has_connection || vendor_try(bridge, tenant, "connection", vendor->locate)) &&
           has_permissions;
}

/* Returns what keeps the bridge's token from that right, or NULL if it has it. */
static const char *right_problem(const struct bridge *bridge, char *resource, char *target)
{
    PbAuthorizeRequest *request = pb_authorize_request_new(bridge->arena);
    PbAuthorizeResponse *response = NULL;
    struct error error;

    request->resource = resource;
    request->target = target;
    if (channel_call_wait(bridge->channel, CALL_AUTHORIZE, request, bridge->arena, &response,
                          &error) < 0)
        return arena_format(bridge->arena, "%s %s", error.message, error.resolution);
    if (response->allowed)
        return NULL;
    return response->denial != NULL ? response->denial->message : response->rule;
}

static bool broker_check(const struct bridge *bridge, const struct error *error)
{
    const char *problem =
        error != NULL ? arena_format(bridge->arena, "%s %s", error->message, error->resolution)
                      : right_problem(bridge, "route", ROUTE_PRINCIPALS_DELEGATE);

    if (problem == NULL)
        problem = right_problem(bridge, "sandbox", "");
    line_print("broker", "token", problem);
    return problem == NULL;
}

bool chat_check(struct bridge *bridge, const struct error *broker_error)
{
    bool has_passed = broker_check(bridge, broker_error);

    for (size_t i = 0; i < bridge->tenant_count; i++)
        has_passed &= tenant_check(bridge, &bridge->tenants[i]);
    return has_passed;
}
