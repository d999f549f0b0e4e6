/* subscription.h: Signs a tenant in, and keeps its outbound connection open if it has one. It tries
 * again after each failure, with pauses that grow. When the vendor asks for a new connection, the
 * old one stays open until the new one is. */
#pragma once
#include "clients/chat/api/vendor.h"

struct subscription;

/* This takes the inbound message, and must call its `answer` once before the subscription is
 * freed. */
typedef void inbound_fn(void *context, struct inbound *inbound);

struct subscription *subscription_new(struct event_base *loop, struct tenant *tenant,
                                      struct http_route route, inbound_fn *on_inbound,
                                      void *context);

/* Accepts NULL. */
void subscription_free(struct subscription *subscription);
