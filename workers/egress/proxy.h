/* proxy.h: The proxy is one job's only way to the network. The job's network namespace has only a
 * loopback, on which the worker holds listening sockets. Whatever it accepts there, it carries on
 * from its own namespace. */
#pragma once

#include <sys/queue.h>

#include "base/string_list.h"
#include "workers/egress/proxy_connection.h"
#include "workers/launcher/protocol.h"

struct proxy;
TAILQ_HEAD(proxies, proxy);

/* Copies the network, and joins the list. Gives NULL if the job has no way out. */
struct proxy *proxy_new(struct proxies *list, struct event_base *loop, const PbNetwork *network,
                        const struct broker_place *broker);

/* The ports to listen on in the sandbox, and the variables that tell programs so. Both accept
 * NULL. */
void proxy_list_ports(const PbNetwork *network, uint16_t ports[ORDER_PORTS_MAX]);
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
