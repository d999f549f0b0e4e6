/* check.h: Tries a bridge's credentials and permissions, at the broker and at each vendor. */
#pragma once
#include "clients/chat/bridge/bridge.h"

/* Prints one line for each thing that it tries, and returns whether all are in order. It posts
 * nothing. It opens no connection either, since that would take messages from a bridge that is
 * running. `broker_error` says why the bridge has no channel, and is NULL if it has one. */
bool chat_check(struct bridge *bridge, const struct error *broker_error);
