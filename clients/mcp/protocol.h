/* protocol.h: Checks each line as JSON-RPC, and passes it to its method under the rules of the
 * client's MCP revision. These functions are the transport's handlers, and their context is the
 * server. */
#pragma once
#include <stddef.h>

void mcp_protocol_on_line(void *context, const char *line, size_t size);
void mcp_protocol_on_overflow(void *context);
