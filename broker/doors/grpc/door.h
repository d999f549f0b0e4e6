/* door.h: gRPC over HTTP/2. */
#pragma once
#include "broker/doors/lobby.h"
#include "broker/doors/tls.h"

struct grpc_door;

/* Takes the listener. */
struct grpc_door *grpc_door_new(struct broker *broker, struct lobby *lobby, const struct tls *tls,
                                struct evconnlistener *listener);

/* Its connections must have been closed. Accepts NULL. */
void grpc_door_free(struct grpc_door *door);

/* Sends GOAWAY, and from now on says that it is not serving. Calls in progress go on. */
void grpc_door_drain(struct grpc_door *door);
