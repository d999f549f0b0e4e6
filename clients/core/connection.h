/* connection.h: Connects a client to its broker, and owns the event loop that its calls run on. */
#pragma once
#include <sys/types.h>

#include "proto/link/channel.h"
#include "proto/options/locations.h"

struct connection {
    struct event_base *loop;
    struct channel *channel;
    pid_t private_pid; /* 0 unless the broker was started for this connection. */
    int lifeline_fd;
};

struct connection_settings {
    const struct locations *locations;
    const char *token; /* If not NULL, it stands in for any that `locations` lead to. */
    /* If no broker was named and none serves the state folder, start one for this connection. */
    bool may_start_broker;
    /* Such a broker then holds sandboxes, though only for as long as it lasts. */
    bool holds_sandboxes;
};

int connection_new(const struct connection_settings *settings, struct connection **ret_connection,
                   struct error *error);

/* Also ends a private broker, and waits for it to clear up. Accepts NULL. */
void connection_free(struct connection *connection);
DEFINE_RELEASE(struct connection *, connection_free)

/* A new idempotency key. */
char *connection_draw_key(struct arena *arena);
