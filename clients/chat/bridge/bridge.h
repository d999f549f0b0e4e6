/* bridge.h: Defines the bridge, which holds the state of 'sandgate chat' on one event loop.
 *
 * A vendor's message is parsed by its adapter (api/vendor.h), saved at the broker (inbox.h), and
 * only then acknowledged (receipt.h). It becomes an interaction (interaction.h), which waits for
 * its turn (turns.h), calls the broker on the sender's behalf (work.h) and replies (reply.h). */
#pragma once
#include <sys/queue.h>

#include "authz/policy/policy.h"
#include "clients/chat/api/vendor.h"
#include "proto/link/channel.h"

#define VENDOR_COUNT 3

struct bridge {
    struct event_base *loop;
    struct arena *arena;
    const struct policy *policy;
    struct http_route route;
    struct tenant tenants[VENDOR_COUNT];
    size_t tenant_count;

    struct channel *channel;
    struct inbox *inboxes[VENDOR_COUNT]; /* Each is for the tenant in the same position. */
    TAILQ_HEAD(, receipt) receipts;
    size_t receipt_count;
    TAILQ_HEAD(interactions, interaction) interactions; /* The oldest is first. */
    size_t interaction_count;
    struct event *turn_timer;
    uint64_t latest_received_us;
    size_t notice_count; /* This counts the posts of reply_notify that have not ended. */
    bool is_dropping_notices;
    int64_t quiet_until_ms;
    bool is_stopping; /* It begins no more posts. */
};

/* Returns the text that explains an error to the people in that channel. */
char *chat_explain(const struct bridge *bridge, const char *channel, const struct error *error,
                   struct arena *arena);

/* Returns true at most once in ten seconds, so that a repeated fault does not flood the log. */
bool bridge_may_complain(struct bridge *bridge);
