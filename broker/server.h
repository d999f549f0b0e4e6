/* server.h: Puts a whole broker together: its state folder, its store, its listeners and, with a
 * shared store, its part in the cluster. */
#pragma once
#include "broker/cluster/private.h"
#include "broker/listeners/listeners.h"
#include "broker/rpc/broker.h"

struct server {
    struct broker broker;
    struct listeners *listeners;
    struct cluster *cluster; /* NULL unless the store is shared. */
    int lock_fd;
};

/* Loads the policy, locks the state folder, recovers its jobs, and listens. */
int server_new(struct event_base *loop, const struct broker_settings *settings,
               struct server **ret_server, struct error *error);

/* Finishes the broker's writes. Unanswered calls are dropped, and their clients repeat them.
 * Accepts NULL. */
void server_free(struct server *server);
