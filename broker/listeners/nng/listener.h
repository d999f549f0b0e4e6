/* listener.h: This listener serves NNG's REQ sockets. The broker speaks their protocol on its own
 * loop, since NNG cannot bound a stranger's connections, and some versions never free a broken
 * one. */
#pragma once
#include "broker/listeners/common/connection_table.h"
#include "broker/listeners/common/tls.h"

struct nng_listener;

/* Takes the listener. `tls` stays zeroed for a listener that does not encrypt. */
struct nng_listener *nng_listener_new(struct broker *broker, struct connection_table *table,
                                      enum connection_table_group group, const struct tls *tls,
                                      struct evconnlistener *acceptor);

/* After the connection table has been closed. Accepts NULL. */
void nng_listener_free(struct nng_listener *listener);
