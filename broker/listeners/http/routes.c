#include "broker/listeners/http/routes.h"

#include <strings.h>

#include "base/text.h"
#include "broker/listeners/compat/routes.h"
#include "broker/listeners/http/page.h"
#include "proto/link/address.h"
#include "proto/listen/status.h"

#define HTTP_BAD_METHOD 405

static const struct route {
    const char *path;
    enum evhttp_cmd_type verb;
    void (*serve)(struct exchange *exchange);
    size_t cache; /* The offset of its member of route_caches, if it uses one. */
} routes[] = {
    {"/", EVHTTP_REQ_GET, page_serve},
    {"/page.js", EVHTTP_REQ_GET, page_serve},
    {"/page.css", EVHTTP_REQ_GET, page_serve},
    {"/healthz", EVHTTP_REQ_GET, health_serve},
    {"/readyz", EVHTTP_REQ_GET, readiness_serve},
    {"/metrics", EVHTTP_REQ_GET, metrics_serve},
    {"/openapi.json", EVHTTP_REQ_GET, openapi_serve, offsetof(struct route_caches, openapi)},
    {"/run_code", EVHTTP_REQ_POST, fusion_run_code},
    {"/v1/ping", EVHTTP_REQ_GET, fusion_ping},
    {"/api/v2/execute", EVHTTP_REQ_POST, piston_execute, offsetof(struct route_caches, versions)},
    {"/api/v2/runtimes", EVHTTP_REQ_GET, piston_runtimes, offsetof(struct route_caches, versions)},
};

static const struct route calls_route = {"/" CALL_PACKAGE, EVHTTP_REQ_POST, calls_serve};
/* This is for the files that the page loads in turn. */
static const struct route page_route = {NULL, EVHTTP_REQ_GET, page_serve};

/* Some callers cannot send headers, and put their token in the path. It is removed here, so that no
 * error message or log can show it. */
static const char *path_take_token(struct exchange *exchange, const char *path)
{
    if (!text_starts_with(path, "/" SECRET_PREFIX))
        return path;

    size_t length = strcspn(path + 1, "/");
    exchange->credentials.token = arena_copy(exchange->arena, path + 1, length);
    return path + 1 + length;
}

static bool host_is_loopback(const char *host, struct arena *arena)
{
    bool has_port = strchr(host, ':') != NULL && !text_ends_with(host, "]");

    return address_is_loopback(
        address_of_place(has_port ? host : arena_format(arena, "%s:80", host), arena));
}

/* A web page can make a browser call a loopback address, but the request then has one of these
 * headers. Returns the name of the header that gives it away, or NULL. */
static const char *foreign_header_find(struct exchange *exchange)
{
    if (evhttp_find_header(evhttp_request_get_input_headers(exchange->request), "Origin") != NULL)
        return "Origin";
    if (text_ends_with(exchange_header(exchange, "Sec-Fetch-Site"), "-site"))
        return "Sec-Fetch-Site";
    return host_is_loopback(exchange_header(exchange, "Host"), exchange->arena) ? NULL : "Host";
}

static void caller_note(struct exchange *exchange)
{
    const char *fixed_name =
        exchange->broker->core.authority.policy->config->listen->http_principal;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(exchange->request));

    exchange->credentials.token = token_from_header(exchange_header(exchange, "Authorization"));
    exchange->path = path != NULL ? path_take_token(exchange, path) : "";
    if (strlen(exchange->path) > 1 && text_ends_with(exchange->path, "/"))
        exchange->path = arena_copy(exchange->arena, exchange->path, strlen(exchange->path) - 1);
    if (!text_is_empty(fixed_name)) {
        exchange->credentials.fixed_name = arena_string(exchange->arena, fixed_name);
        exchange->credentials.foreign_header = foreign_header_find(exchange);
    }
}

static const struct route *route_find(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (text_equal(path, routes[i].path))
            return &routes[i];
    if (text_starts_with(path, calls_route.path))
        return &calls_route;
    return page_file_find(path) != NULL ? &page_route : NULL;
}

/* A token elsewhere in the path is cut off too, so that errors never show it. */
static const char *path_for_show(struct exchange *exchange)
{
    const char *secret = strstr(exchange->path, SECRET_PREFIX);

    if (secret == NULL)
        return exchange->path;
    return arena_format(exchange->arena, "%.*s...", (int)(secret - exchange->path), exchange->path);
}

void routes_serve(struct exchange *exchange, struct route_caches *caches)
{
    struct error error;

    caller_note(exchange);

    const struct route *route = route_find(exchange->path);
    if (route == NULL) {
        error_set(&error, ERROR_ROUTE_UNKNOWN, path_for_show(exchange));
        exchange_refuse(exchange, &error);
    } else if (route->verb != evhttp_request_get_command(exchange->request)) {
        const char *verb = route->verb == EVHTTP_REQ_GET ? "GET" : "POST";

        error_set(&error, ERROR_INVALID_VALUE, path_for_show(exchange),
                  "was asked with the wrong method", arena_format(exchange->arena, "Use %s", verb));
        exchange_add_header(exchange, "Allow", verb);
        exchange_reply_json(exchange, HTTP_BAD_METHOD,
                            json_from_message(error_to_message(&error, exchange->arena)));
    } else {
        exchange->route_state = (char *)caches + route->cache;
        route->serve(exchange);
    }
}
