/* inbound.h: Holds one webhook request or WebSocket message from a vendor, and the answers to it.
 */
#pragma once
#include <event2/keyvalq_struct.h>

#include "clients/chat/api/tenant.h"

#define ATTACHMENTS_MAX 10

struct inbound {
    struct tenant *tenant;
    struct arena *arena;
    const struct evkeyvalq *headers; /* This is NULL unless it is a webhook. */
    Bytes body;                      /* A NUL follows the body. */

    /* The adapter fills these in. */
    PbChatEvent *event; /* Its id is empty if there is nothing to do. */
    bool is_early;      /* It cannot be understood until the tenant has signed in. */
    bool asks_to_reconnect;
    /* This answers it once its event is safe. It is a webhook's body, or a WebSocket message. */
    Bytes acceptance;
    /* This answers it if its event cannot be saved in time. Without one, a webhook gets 503 and a
     * WebSocket gets nothing, so that the vendor delivers the event again. */
    Bytes refusal;

    /* These belong to whatever received it. */
    void (*answer)(const struct inbound *inbound, bool is_accepted);
    void *origin;
    uint64_t connection_number;
};

/* Copies the body into a new arena, which holds the result too. */
struct inbound *inbound_new(struct tenant *tenant, Bytes body);

/* Returns the header's value, or "" if it was not sent. */
const char *inbound_header(const struct inbound *inbound, const char *name);

void inbound_attach(struct inbound *inbound, char *name, char *handle, bool is_picture);
