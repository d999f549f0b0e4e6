#include "broker/listeners/e2b/routes.h"

#include "base/text.h"
#include "base/units.h"
#include "broker/listeners/e2b/core/access.h"
#include "broker/listeners/e2b/core/answer.h"
#include "broker/listeners/e2b/core/input.h"
#include "broker/listeners/e2b/core/sandbox.h"

#define SHOWN_PATH_BYTES 100

static const struct e2b_route *const tables[] = {e2b_envd_routes, e2b_control_routes,
                                                 e2b_interpreter_routes, e2b_templates_routes};

static bool route_matches(const struct e2b_route *route, struct e2b_request *request)
{
    const char *path = request->head->path;
    size_t count = 0;

    if (!text_equal(route->method, request->head->method))
        return false;
    for (const char *at = route->pattern; *at != '\0'; at++) {
        size_t length = *at == '*' ? strcspn(path, "/") : (*at == *path);

        if (length == 0)
            return false;
        if (*at == '*')
            request->parameters[count++] =
                e2b_unescape(arena_copy(request->arena, path, length), false, request->arena);
        path += length;
    }
    return *path == '\0';
}

static void on_body_read(struct e2b_request *request)
{
    const struct e2b_route *route = request->route;
    struct error error;
    size_t needed_bytes = 0;
    int status = route->protocol == E2B_STREAM
                     ? e2b_frame_take(request, route->body, request->arena, &request->body,
                                      &needed_bytes, &error)
                     : e2b_body_take(request, route->body, &request->body, &error);

    if (status < 0)
        e2b_refuse(request, &error);
    else
        route->handle(request);
}

static void body_read(struct e2b_request *request)
{
    const struct e2b_route *route = request->route;

    if (route->protocol != E2B_REST && strstr(e2b_header(request, "Content-Type"), "json") == NULL)
        e2b_fail(request, ERROR_E2B_UNSUPPORTED, "Connect RPC in any encoding but JSON");
    else if (route->body != NULL)
        e2b_read(request, e2b_message_bytes_max(request) + E2B_FRAME_HEAD_BYTES + 1, on_body_read);
    else
        route->handle(request);
}

/* Asking whether a paused sandbox is running does not resume it. */
static void paused_sandbox_enter(struct e2b_request *request)
{
    const struct e2b_route *route = request->route;
    uint32_t seconds = 0;

    if (route->handle != e2b_answer_nothing &&
        units_parse_count(text_or_empty(e2b_label(request, E2B_LABEL_RESUME)), &seconds) == 0)
        e2b_resume(request, seconds, body_read);
    else
        e2b_fail(request, ERROR_SANDBOX_NOT_FOUND, request->key);
}

static void on_sandbox_found(struct e2b_request *request)
{
    enum e2b_route_kind kind = ((const struct e2b_route *)request->route)->kind;
    bool is_build = kind == E2B_ROUTE_BUILD || kind == E2B_ROUTE_ARCHIVE;

    request->sandbox = message_copy(request->arena, request->response);
    if (e2b_label(request, is_build ? E2B_LABEL_BUILD : E2B_LABEL_TEMPLATE) == NULL)
        e2b_fail(request, ERROR_SANDBOX_NOT_FOUND, request->key);
    else if (request->is_public && e2b_label(request, E2B_LABEL_PRIVATE) != NULL)
        e2b_refuse_as(request, HTTP_STATUS_FORBIDDEN, NULL,
                      "This sandbox's ports need its traffic access token. Send that in the "
                      "header " E2B_TRAFFIC_HEADER ".");
    else if (request->is_for_envd && request->sandbox->paused)
        paused_sandbox_enter(request);
    else
        body_read(request);
}

void e2b_route_enter(struct e2b_request *request)
{
    if (request->key != NULL)
        e2b_call(request, CALL_GET_SANDBOX, e2b_sandbox_named(request), on_sandbox_found);
    else
        body_read(request);
}

static void envd_caller_identify(struct e2b_request *request, enum e2b_route_kind kind)
{
    const char *token = e2b_header(request, "X-Access-Token");

    request->is_for_envd = true;
    e2b_user_read(request);
    if (text_is_empty(token) && kind == E2B_ROUTE_CONTEXTS)
        e2b_identify_by_token(request, e2b_header(request, E2B_TRAFFIC_HEADER), E2B_TOKEN_TRAFFIC,
                              e2b_route_enter);
    else if (kind == E2B_ROUTE_FILES && !text_is_empty(e2b_query(request, "signature")))
        e2b_identify_by_signature(request, e2b_route_enter);
    else
        e2b_identify_by_token(request, token, E2B_TOKEN_ACCESS, e2b_route_enter);
}

static void caller_identify(struct e2b_request *request, enum e2b_route_kind kind)
{
    if (kind == E2B_ROUTE_SANDBOX)
        request->key = request->parameters[0];
    if (kind == E2B_ROUTE_BUILD)
        request->key = e2b_build_key(request->parameters[0], request->arena);

    if (kind == E2B_ROUTE_ARCHIVE)
        e2b_identify_by_token(request, request->parameters[0], E2B_TOKEN_ACCESS, e2b_route_enter);
    else if (kind < E2B_ROUTE_ARCHIVE)
        e2b_identify_by_key(request, e2b_route_enter);
    else
        envd_caller_identify(request, kind);
}

static const struct e2b_route *route_find(struct e2b_request *request)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct e2b_route *route = tables[i]; route->method != NULL; route++)
            if (route_matches(route, request))
                return route;
    return NULL;
}

void e2b_routes_serve(struct e2b_request *request)
{
    const struct e2b_route *route = route_find(request);
    struct error error;

    if (route == NULL) {
        const char *asked =
            arena_format(request->arena, "%s %s", request->head->method, request->head->path);

        e2b_fail(request, ERROR_E2B_UNSUPPORTED,
                 text_shorten(request->arena, asked, SHOWN_PATH_BYTES));
        return;
    }
    request->route = route;
    request->protocol = route->protocol;
    if (e2b_query_check(request, &error) < 0)
        e2b_refuse(request, &error);
    else
        caller_identify(request, route->kind);
}
