/* door.h: the listeners for NNG's REQ sockets. The broker speaks their protocol on its own loop,
 * since NNG cannot bound a stranger's connections, and some versions never free a broken one. */
#pragma once
#include "broker/doors/lobby.h"
#include "broker/doors/tls.h"

struct nng_door;

/* Takes the listener. `tls` stays zeroed for a door that does not encrypt. */
struct nng_door *nng_door_new(struct broker *broker, struct lobby *lobby, enum lobby_group group,
                              const struct tls *tls, struct evconnlistener *listener);

/* After the lobby has been closed. Accepts NULL. */
void nng_door_free(struct nng_door *door);
