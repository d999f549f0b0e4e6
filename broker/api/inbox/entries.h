/* entries.h: Handles the calls of the Inbox service. */
#pragma once
#include "broker/rpc/call.h"

/* Checks the holder of any of the three requests, and its entry if it has one. */
int inbox_prepare(struct call *call, struct error *error);
const char *inbox_summarize(const struct call *call);

void add_entry_handle(struct call *call);
void update_entry_handle(struct call *call);
void claim_entries_handle(struct call *call);
