#include "clients/mcp/batch.h"

#include "base/memory.h"

struct mcp_batch {
    struct mcp_transport *transport;
    json_t *responses;
    size_t references;
};

struct mcp_batch *mcp_batch_new(struct mcp_transport *transport)
{
    struct mcp_batch *batch = memory_new(sizeof(*batch));

    *batch = (struct mcp_batch){transport, json_array(), 1};
    return batch;
}

struct mcp_batch *mcp_batch_retain(struct mcp_batch *batch)
{
    if (batch != NULL)
        batch->references++;
    return batch;
}

void mcp_batch_release(struct mcp_batch *batch)
{
    if (batch == NULL || --batch->references > 0)
        return;
    if (json_array_size(batch->responses) > 0)
        mcp_transport_send(batch->transport, batch->responses);
    else
        json_decref(batch->responses);
    free(batch);
}

void mcp_batch_add(struct mcp_batch *batch, json_t *response)
{
    json_array_append_new(batch->responses, response);
}
