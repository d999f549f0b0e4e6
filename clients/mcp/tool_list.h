/* tool_list.h: Answers tools/list, by asking the gate each time what the caller's role may use. */
#pragma once
#include "clients/mcp/request.h"

void tool_list_handle(struct mcp_request *request);
