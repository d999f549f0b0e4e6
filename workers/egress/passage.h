/* passage.h: one connection from a job to the outside: read where it wants to go, ask the rules,
 * look the name up, connect to an address that the rules permit, and relay. */
#pragma once

#include "authz/network.h"
#include "base/loop.h"
#include "proto/link/address.h"

/* Where the broker can be reached: as the worker dials it, and as it says that it listens. */
struct broker_place {
    char addresses[ADDRESS_LIST_SIZE];
    PbListenPorts listeners;
};

struct passage;

/* It must outlive its passages. */
struct passage_rules {
    struct event_base *loop;
    const PbNetwork *network;
    struct broker_place broker;
    void (*on_denied)(void *context, const struct destination *destination,
                      const struct error *error);
    /* It should free the passage. Never called from inside passage_new. */
    void (*on_done)(void *context, struct passage *passage);
    void *context;
};

/* Takes the connection. In the mode "local" it goes to the host's loopback, at the port that it
 * came in on. In the others it speaks as to an HTTP proxy. */
struct passage *passage_new(const struct passage_rules *rules, int job_fd);

/* Accepts NULL. */
void passage_free(struct passage *passage);
