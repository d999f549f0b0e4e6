/* failover.h: Connects to one of several brokers at a time, and moves on when that one falls
 * silent.
 *
 * NNG has no heartbeat, and a call may rightly wait for hours. So after a quiet spell the broker is
 * sent a message that it refuses at once, without asking who sent it. No answer to that means that
 * it has gone. Event-loop thread only. */
#pragma once
#include "proto/link/client.h"

struct failover;

struct failover_handlers {
    /* How many bytes of requests await answers; 0 if none does. */
    size_t (*pending_bytes)(void *context);
    /* Abandon every exchange: the link is about to be replaced. */
    void (*on_leaving)(void *context, const char *reason);
    void *context;
};

/* The destination's `url` is a list. It starts with the first that can be reached. */
int failover_new(struct event_base *loop, const struct link_destination *destination,
                 const struct failover_handlers *handlers, struct failover **ret_failover,
                 struct error *error);

/* Not from a callback. Accepts NULL. */
void failover_free(struct failover *failover);

bool failover_has_choice(const struct failover *failover);

/* How long a quiet spell is, and the wait for the answer that ends it. Only where there is a
 * choice. */
void failover_set_patience(struct failover *failover, int64_t patience_ms);

/* The link to ask on now. */
struct link_client *failover_link(struct failover *failover);

/* An answer has come. A broker whose answers are all of no use is left after a while too. */
void failover_hear(struct failover *failover, bool is_of_use);

/* The connection has broken. */
void failover_move_on(struct failover *failover);
