/* dispatch.h: Takes a call from any listener through the same steps: identify the caller, decode
 * the request, ask the gate and run the handler. These are the functions that listeners use. */
#pragma once
#include "authz/identity.h"
#include "broker/rpc/call.h"

void call_begin(struct broker *broker, const struct origin *origin,
                const struct credentials *credentials, const char *method, Bytes body);

/* Takes the call through the gate to that stage's handler. Copies the stage. */
void call_continue(struct call *call, const struct stage *stage);

/* A listener that learns a body's size before it has the body can check it with these. The
 * method's name chooses the advice in the error. */
size_t call_body_bytes_max(const struct broker *broker, enum call_id id);
int call_size_check(const char *method, size_t size, size_t size_max, struct error *error);

/* Tells a streaming call that its listener has room for another message. Accepts NULL. */
void call_flow(struct call *call);

/* Call this when the caller gives up on the call in the slot, if there is one. The listener hears
 * no more about that call. */
void call_abandon(struct call **slot);

/* Call this when a connection has closed. `is_local` says whether it was on the Unix socket. */
void calls_hang_up(struct broker *broker, uint64_t connection, bool is_local);

/* Frees every call without answering it, for the broker's exit. */
void calls_drop_all(struct broker *broker);
