/* listener.h: Receives the webhooks of the vendors that are set up for them. */
#pragma once
#include "clients/chat/bridge/bridge.h"

struct evhttp;

int chat_listen_check(const PbChat *chat, struct arena *arena, struct error *error);

/* Free the result with evhttp_free, even after a failure, once every receipt has been answered. */
int chat_listen(struct bridge *bridge, struct evhttp **ret_server, struct error *error);
