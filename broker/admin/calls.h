/* calls.h: Declares the handlers of the Admin service. */
#pragma once

#include "broker/call.h"

/* tokens.c */
void create_token_handle(struct call *call);
void list_tokens_handle(struct call *call);
void revoke_token_handle(struct call *call);
void create_token_describe(const void *request, PbAuditRecord *record, struct arena *arena);
void revoke_token_describe(const void *request, PbAuditRecord *record, struct arena *arena);

/* approvals.c. The last serves both GrantApproval and RejectApproval. */
void list_approvals_handle(struct call *call);
void get_approval_handle(struct call *call);
void decide_approval_handle(struct call *call);

/* records.c */
void list_audit_handle(struct call *call);

/* status.c */
void get_status_handle(struct call *call);
void get_metrics_handle(struct call *call);
void list_workers_handle(struct call *call);
void drain_worker_handle(struct call *call);
void drain_worker_describe(const void *request, PbAuditRecord *record, struct arena *arena);

/* reload.c */
void reload_handle(struct call *call);

/* What SIGHUP does. It says in the log how that went. */
void reload_on_signal(struct broker *broker);
