/* tokens.h: the Admin service's calls on tokens. */
#pragma once
#include "broker/call.h"

void create_token_handle(struct call *call);
void list_tokens_handle(struct call *call);
void revoke_token_handle(struct call *call);

void create_token_describe(const void *request, PbAuditRecord *record, struct arena *arena);
void revoke_token_describe(const void *request, PbAuditRecord *record, struct arena *arena);
