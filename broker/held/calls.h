/* calls.h: Declares the handlers of the Sandboxes service. */
#pragma once

#include "broker/call.h"

/* operations.c. A call that is carried out in or on a sandbox becomes a job, so that it has all
 * that a job has: the gate, approval, a key, an audit record and a lease. */
int operation_prepare(struct call *call, struct error *error);
void operation_describe(const void *request, PbAuditRecord *record, struct arena *arena);
/* Answers the call once its job, which has been admitted, has finished. */
void operation_follow(struct call *call);
/* Puts an operation's request in its job's stdin as JSON, for an approver to read. */
void operation_reveal(const char *operation, PbJob *job, struct arena *arena);

/* sandbox_api.c. The first three serve both Stop and Release. A call about other owners' sandboxes
 * needs a route in place of the right to a sandbox. */
int stop_prepare(struct call *call, struct error *error);
void stop_describe(const void *request, PbAuditRecord *record, struct arena *arena);
void stop_handle(struct call *call);
int list_sandboxes_prepare(struct call *call, struct error *error);
void list_sandboxes_describe(const void *request, PbAuditRecord *record, struct arena *arena);
void list_sandboxes_handle(struct call *call);

/* Whose sandbox the call names: its caller's, unless a Stop or a Release gives an owner. */
const char *call_sandbox_owner(const struct call *call);

/* uploads.c */
int upload_prepare(struct call *call, struct error *error);
void upload_handle(struct call *call);
/* For an upload that has been stored. `reason` is why it was not copied in, or NULL. */
void upload_answer(struct call *call, const struct error *reason);
void uploads_remove(struct broker *broker, const char *owner, const char *key);
