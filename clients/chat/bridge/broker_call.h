/* broker_call.h: Makes a call to the broker, and repeats it for as long as the broker or its store
 * is away. */
#pragma once
#include "clients/chat/bridge/bridge.h"

/* Set the first three members, and leave the others zeroed. It holds one call at a time. */
struct broker_call {
    struct bridge *bridge;
    void *context;
    void (*on_delay)(void *context); /* This is called before each repeat. It may be NULL. */

    struct arena *arena; /* This is NULL unless a call is in progress. */
    enum call_id id;
    const void *request;
    channel_done_fn *on_done;
    struct channel_call *attempt;
    struct event *timer;
};

/* Starts a call with a copy of the request, in place of any that is in progress. */
void broker_call_start(struct broker_call *call, enum call_id id, const void *request,
                       channel_done_fn *on_done);

/* Drops the call in progress, if there is one, without calling it back. */
void broker_call_abandon(struct broker_call *call);
