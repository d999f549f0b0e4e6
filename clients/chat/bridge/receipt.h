/* receipt.h: Decides whether to accept what a vendor has sent. A receipt is the answer that the
 * vendor is waiting for. It accepts a message only once the broker has stored it, and refuses in
 * time if the broker has not. */
#pragma once
#include "clients/chat/bridge/bridge.h"

/* Takes a parsed inbound message, and answers it now or within 2.5 s. The context is the bridge. */
void receipt_begin(void *context, struct inbound *inbound);

/* Answers every delivery of the event with that id that is waiting. */
void receipts_answer(struct bridge *bridge, const struct tenant *tenant, const char *id,
                     bool is_accepted);

void receipts_refuse_all(struct bridge *bridge);
