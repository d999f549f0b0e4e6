/* relay.h: Copies both ways between two connected sockets, each way until its own end. */
#pragma once

#include <event2/bufferevent.h>

struct relay;

/* Takes both. What either has read already is passed on. `on_done` may free the relay. */
struct relay *relay_new(struct bufferevent *one, struct bufferevent *other,
                        void (*on_done)(void *context), void *context);

/* Accepts NULL. */
void relay_free(struct relay *relay);
