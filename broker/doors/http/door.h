/* door.h: HTTP/1.1, with JSON or protobuf, and the routes of other products. */
#pragma once
#include "broker/doors/lobby.h"
#include "broker/doors/tls.h"

struct http_door;

/* Takes the listener. */
struct http_door *http_door_new(struct broker *broker, struct lobby *lobby, const struct tls *tls,
                                struct evconnlistener *listener);

/* Its connections must have been closed. Accepts NULL. */
void http_door_free(struct http_door *door);
