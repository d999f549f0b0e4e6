/* offer.h: Answers tools/list, by asking the gate each time what the caller's role may use. */
#pragma once
#include "clients/mcp/request.h"

void mcp_offer_tools(struct mcp_request *request);
