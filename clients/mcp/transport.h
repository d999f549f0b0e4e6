/* transport.h: Reads and writes one JSON message on each line of standard input and output. A peer
 * that is slow to read does not keep us from reading it, until MCP_UNSENT_BYTES_MAX are waiting. */
#pragma once
#include "base/loop.h"
#include "base/memory.h"
#include "proto/codec/json.h"

#define MCP_LINE_BYTES_MAX (8 * MIB)
#define MCP_UNSENT_BYTES_MAX (8 * MIB)

struct mcp_transport;

/* None may free the transport. */
struct mcp_transport_handlers {
    /* Never a blank line. The bytes last until this returns. */
    void (*on_line)(void *context, const char *line, size_t size);
    /* A line has passed MCP_LINE_BYTES_MAX. All of it is skipped. */
    void (*on_overflow)(void *context);
    /* The input has ended, or nobody reads the output any more. */
    void (*on_end)(void *context);
    void *context;
};

struct mcp_transport *mcp_transport_new(struct event_base *loop,
                                        const struct mcp_transport_handlers *handlers);

/* Drops what is unsent. Accepts NULL. */
void mcp_transport_free(struct mcp_transport *transport);

/* Takes the message. */
void mcp_transport_send(struct mcp_transport *transport, json_t *message);

/* Whether all that was sent has been written. */
bool mcp_transport_is_flushed(const struct mcp_transport *transport);

/* Whether the peer has left so much unread that what can be spared should not be sent. */
bool mcp_transport_is_behind(const struct mcp_transport *transport);

/* Reads no more. */
void mcp_transport_close_input(struct mcp_transport *transport);
