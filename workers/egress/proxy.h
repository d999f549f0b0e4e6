/* proxy.h: The proxy is one job's only way to the network. The job's network namespace has only a
 * loopback, on which the worker holds listening sockets. Whatever it accepts there, it carries on
 * from its own namespace. */
#pragma once

#include <sys/queue.h>

#include "base/string_list.h"
#include "workers/egress/proxy_connection.h"
#include "workers/isolation/view.h"

struct proxy;

/* Holds a worker's proxies, and what they share. */
struct proxies {
    struct event_base *loop;
    struct broker_place broker;
    TAILQ_HEAD(, proxy) all;
};

/* Copies the network rules. Returns NULL if they allow no connection. */
struct proxy *proxy_new(struct proxies *list, const PbNetwork *network);

/* The ports to listen on in the sandbox, and the variables that tell programs so. Both accept
 * NULL. */
void proxy_list_ports(const PbNetwork *network, uint16_t ports[SANDBOX_PORTS_MAX]);
void proxy_list_variables(const PbNetwork *network, struct string_list *variables,
                          struct arena *arena);

/* Takes the socket. */
void proxy_listen(struct proxy *proxy, int listener_fd);

/* Moves what it has refused since the last report into the result. */
void proxy_report(struct proxy *proxy, PbResult *result, struct arena *arena);

/* The job has ended. What it sent last has a moment to get out; then the proxy frees itself.
 * Accepts NULL. */
void proxy_release(struct proxy *proxy);

/* For the worker's exit. */
void proxies_free(struct proxies *list);
