/* connection.h: Connects a client to its broker, and owns the event loop that its calls run on. */
#pragma once
#include <sys/types.h>

#include "proto/link/channel.h"
#include "proto/options/locations.h"

struct connection {
    struct event_base *loop;
    struct channel *channel;
    pid_t private_pid; /* This is 0 unless a broker was started for this connection. */
    int lifeline_fd;
};

struct connection_settings {
    const struct locations *locations;
    const char *token; /* If this is set, it overrides any token from `locations`. */
    /* If this is true, a private broker is started when none was named and none serves the state
     * folder. */
    bool may_start_broker;
    /* If this is true, a private broker supports held sandboxes, which last only as long as it
     * runs. */
    bool holds_sandboxes;
};

int connection_new(const struct connection_settings *settings, struct connection **ret_connection,
                   struct error *error);

/* Frees the connection. It also stops a private broker, and waits for it to clean up. Accepts
 * NULL. */
void connection_free(struct connection *connection);
DEFINE_RELEASE(struct connection *, connection_free)

/* Returns a new random idempotency key. */
char *connection_random_key(struct arena *arena);
