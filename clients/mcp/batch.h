/* batch.h: Gathers the responses to the requests of one JSON-RPC batch, and sends them as one array
 * when the last request has ended. */
#pragma once
#include "clients/mcp/transport.h"

struct mcp_batch;

/* The caller has the first reference. */
struct mcp_batch *mcp_batch_new(struct mcp_transport *transport);

/* Both accept NULL. Releasing the last reference sends the responses, if there are any. */
struct mcp_batch *mcp_batch_retain(struct mcp_batch *batch);
void mcp_batch_release(struct mcp_batch *batch);

/* Takes the response. */
void mcp_batch_add(struct mcp_batch *batch, json_t *response);
