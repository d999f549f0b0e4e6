/* listener.h: This listener serves gRPC over HTTP/2. */
#pragma once
#include "broker/listeners/common/connection_table.h"
#include "broker/listeners/common/tls.h"

struct grpc_listener;

/* Takes the listener. */
struct grpc_listener *grpc_listener_new(struct broker *broker, struct connection_table *table,
                                        const struct tls *tls, struct evconnlistener *acceptor);

/* Its connections must have been closed. Accepts NULL. */
void grpc_listener_free(struct grpc_listener *listener);

/* Sends GOAWAY, and from now on says that it is not serving. Calls in progress go on. */
void grpc_listener_drain(struct grpc_listener *listener);
