/* transport.h: This is the interface between client.c and the two ways of reaching a broker. Each
 * function has the contract of its namesake in client.h. */
#pragma once
#include "proto/link/client.h"

/* This is larger than the largest assignment that a broker can be configured to send. */
#define RECEIVE_BYTES_MAX (96 * MIB)
#define REDIAL_MIN_MS 20
#define REDIAL_MAX_MS 500

struct link_transport {
    int (*open)(struct event_base *loop, const struct link_destination *destination,
                struct link_client **ret_client, struct error *error);
    bool (*free)(struct link_client *client);
    struct link_exchange *(*ask)(struct link_client *client, const void *message,
                                 link_answer_fn *on_answer, void *context);
    void (*abandon)(struct link_exchange *exchange);
};

/* A transport's own structures start with these. */
struct link_client {
    const struct link_transport *transport;
};

struct link_exchange {
    struct link_client *client;
    link_answer_fn *on_answer;
    void *context;
};

/* Reaches tcp:// and tls+tcp:// addresses through the NNG library. */
extern const struct link_transport network_transport;

/* Reaches ipc:// addresses on the caller's own event loop. The NNG library hands each answer
 * through three of its threads, which takes longer than a short job's round trip on one host. */
extern const struct link_transport local_transport;
