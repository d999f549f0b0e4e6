/* request.h: Holds one JSON-RPC request, from its arrival to its answer. Answering or cancelling it
 * frees it, with its arena and its call to the broker. */
#pragma once
#include "clients/mcp/server.h"

#define MCP_META "io.modelcontextprotocol/"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_VERSION = -32022,
};

struct mcp_request {
    TAILQ_ENTRY(mcp_request) link;
    struct mcp_server *server;
    struct arena *arena;
    json_t *message;
    json_t *id; /* This and `params`, which may be NULL, are parts of the message. */
    json_t *params;
    bool is_stateless; /* It follows the rules of 2026-07-28, which has no handshake. */
    uint32_t progress_count;
    struct channel_call *call;

    /* For whoever is working on it. `on_free`, if set, is called just before it goes. */
    void *work;
    void (*on_free)(struct mcp_request *request, bool is_cancelled);
};

/* Whether the value can be an id or a progress token: an integer, or a short string. */
bool mcp_id_is_valid(const json_t *value);

/* Keeps a reference to the message, which has a valid id. */
struct mcp_request *mcp_request_new(struct mcp_server *server, json_t *message);

/* NULL if no request in flight has that id. */
struct mcp_request *mcp_request_find(const struct mcp_server *server, const json_t *id);

/* A member of the request's `_meta`, or NULL. */
json_t *mcp_request_meta(const struct mcp_request *request, const char *key);

/* Calls the broker. `on_done` gets the request as its context, unless that has been freed. */
void mcp_request_ask(struct mcp_request *request, enum call_id id, const void *message,
                     channel_done_fn *on_done);

/* Does nothing unless the client asked for progress, and is keeping up. */
void mcp_request_progress(struct mcp_request *request, const char *text);

/* Takes the result. */
void mcp_request_answer(struct mcp_request *request, json_t *result);

/* A tool's result, and one that reports a refusal. The model reads both. */
void mcp_request_answer_text(struct mcp_request *request, const char *text, bool is_error);
void mcp_request_answer_error(struct mcp_request *request, const struct error *error);

/* A JSON-RPC error, which is for the client's program. Takes `data`, which may be NULL. */
void mcp_request_fail(struct mcp_request *request, enum rpc_code code, const char *text,
                      json_t *data);

/* The same for what never became a request. `id` is NULL if it had no valid one. */
void mcp_refuse(struct mcp_server *server, json_t *id, enum rpc_code code, const char *text);

/* Stops the work, and sends nothing. */
void mcp_request_cancel(struct mcp_request *request);

/* What happened, the cure and the code, in the user's language. */
char *mcp_error_text(const struct error *error, struct arena *arena);

/* Our name and version. The caller owns them. */
json_t *mcp_server_info(void);
