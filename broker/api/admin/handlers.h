/* handlers.h: Declares the handlers of the Admin service, which the method table names. */
#pragma once
#include "broker/rpc/call.h"

/* tokens.c */
void create_token_handle(struct call *call);
void list_tokens_handle(struct call *call);
void revoke_token_handle(struct call *call);
const char *create_token_summarize(const struct call *call);
const char *revoke_token_summarize(const struct call *call);

/* approvals.c */
void list_approvals_handle(struct call *call);
void get_approval_handle(struct call *call);
void grant_approval_handle(struct call *call);
void reject_approval_handle(struct call *call);

/* audit.c */
void list_audit_handle(struct call *call);

/* metrics.c */
void get_metrics_handle(struct call *call);

/* status.c */
void get_status_handle(struct call *call);
void list_workers_handle(struct call *call);
void drain_worker_handle(struct call *call);
const char *drain_worker_summarize(const struct call *call);

/* usage.c */
void list_usage_handle(struct call *call);

/* reload.c */
void reload_handle(struct call *call);

/* Reloads the policy for SIGHUP, and logs the outcome. */
void reload_on_signal(struct broker *broker);
