#include "clients/mcp/request.h"

#include "base/text.h"
#include "clients/mcp/batch.h"

#define ID_BYTES_MAX 256

bool mcp_id_is_valid(const json_t *value)
{
    return json_is_integer(value) ||
           (json_is_string(value) && json_string_length(value) <= ID_BYTES_MAX);
}

struct mcp_request *mcp_request_new(struct mcp_server *server, json_t *message)
{
    struct arena *arena = arena_new();
    struct mcp_request *request = arena_take(arena, sizeof(*request));

    request->server = server;
    request->arena = arena;
    request->batch = mcp_batch_retain(server->batch);
    request->message = json_incref(message);
    request->id = json_object_get(message, "id");
    request->params = json_object_get(message, "params");
    TAILQ_INSERT_TAIL(&server->requests, request, link);
    server->request_count++;
    return request;
}

static void request_free(struct mcp_request *request, bool is_cancelled)
{
    if (request->on_free != NULL)
        request->on_free(request, is_cancelled);
    channel_abandon(&request->call);
    TAILQ_REMOVE(&request->server->requests, request, link);
    request->server->request_count--;
    mcp_batch_release(request->batch);
    json_decref(request->message);
    arena_free(request->arena);
}

void mcp_request_cancel(struct mcp_request *request)
{
    request_free(request, true);
}

struct mcp_request *mcp_request_find(const struct mcp_server *server, const json_t *id)
{
    struct mcp_request *request;

    TAILQ_FOREACH (request, &server->requests, link)
        if (json_equal(request->id, id))
            return request;
    return NULL;
}

json_t *mcp_request_meta(const struct mcp_request *request, const char *key)
{
    return json_object_get(json_object_get(request->params, "_meta"), key);
}

void mcp_request_ask(struct mcp_request *request, enum call_id id, const void *message,
                     channel_done_fn *on_done)
{
    channel_call(request->server->connection->channel, id, message, on_done, request,
                 &request->call);
}

/* Makes a JSON string, replacing invalid UTF-8. Jansson would refuse it, and a message that was cut
 * to fit can contain it. */
static json_t *string_new(const char *text)
{
    AUTO_ARENA struct arena *arena = arena_new();

    return json_string(text_from_bytes(arena, text, strlen(text)));
}

void mcp_request_progress(struct mcp_request *request, const char *text)
{
    struct mcp_transport *transport = request->server->transport;
    json_t *token = mcp_request_meta(request, "progressToken");

    if (!mcp_id_is_valid(token) || mcp_transport_is_behind(transport))
        return;

    json_t *params = json_pack("{sO sI so}", "progressToken", token, "progress",
                               (json_int_t)++request->progress_count, "message", string_new(text));
    mcp_transport_send(transport, json_pack("{ss ss so}", "jsonrpc", "2.0", "method",
                                            "notifications/progress", "params", params));
}

json_t *mcp_server_info(void)
{
    return json_pack("{ss ss}", "name", "sandgate", "version", SANDGATE_VERSION);
}

/* MCP does not allow a null id, so a response to a message with no valid id has none. */
static void response_send(struct mcp_server *server, struct mcp_batch *batch, json_t *id,
                          const char *kind, json_t *body)
{
    json_t *response = json_pack("{ss sO* so}", "jsonrpc", "2.0", "id", id, kind, body);

    if (batch != NULL)
        mcp_batch_add(batch, response);
    else
        mcp_transport_send(server->transport, response);
}

void mcp_request_answer(struct mcp_request *request, json_t *result)
{
    if (request->is_stateless)
        json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 MCP_META "serverInfo", mcp_server_info()));
    response_send(request->server, request->batch, request->id, "result", result);
    request_free(request, false);
}

void mcp_request_answer_text(struct mcp_request *request, const char *text, bool is_error)
{
    mcp_request_answer(request, json_pack("{s[{ss so}] sb}", "content", "type", "text", "text",
                                          string_new(text), "isError", is_error));
}

char *mcp_error_text(const struct error *error, struct arena *arena)
{
    struct error translated = *error;

    error_translate(&translated);
    return arena_format(arena, "%s %s [%s]", translated.message, translated.resolution,
                        translated.code);
}

void mcp_request_answer_error(struct mcp_request *request, const struct error *error)
{
    mcp_request_answer_text(request, mcp_error_text(error, request->arena), true);
}

static json_t *failure_new(enum rpc_code code, const char *text, json_t *data)
{
    return json_pack("{si so so*}", "code", code, "message", string_new(text), "data", data);
}

void mcp_request_fail(struct mcp_request *request, enum rpc_code code, const char *text,
                      json_t *data)
{
    response_send(request->server, request->batch, request->id, "error",
                  failure_new(code, text, data));
    request_free(request, false);
}

void mcp_refuse(struct mcp_server *server, json_t *id, enum rpc_code code, const char *text)
{
    response_send(server, server->batch, id, "error", failure_new(code, text, NULL));
}
