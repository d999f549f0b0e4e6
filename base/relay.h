/* relay.h: Copies data in both directions between two connected sockets. Each direction continues
 * until its own end of input. */
#pragma once

#include <event2/bufferevent.h>

struct relay;

/* Takes ownership of both connections, and forwards any data that they have already buffered.
 * `on_done` may free the relay. */
struct relay *relay_new(struct bufferevent *one, struct bufferevent *other,
                        void (*on_done)(void *context), void *context);

/* Accepts NULL. */
void relay_free(struct relay *relay);
