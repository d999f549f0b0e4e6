/* protocol.h: Checks each line as JSON-RPC, and hands it to its method under the rules of the
 * client's revision of MCP. These are a transport's handlers; their context is the server. */
#pragma once
#include <stddef.h>

void mcp_protocol_on_line(void *context, const char *line, size_t size);
void mcp_protocol_on_overflow(void *context);
