/* manifest.h: Prints what a vendor needs in order to set up the bridge's app. */
#pragma once
#include "clients/command/command.h"

/* `url` is the bridge's public address for webhooks, or NULL for an outbound connection. */
int manifest_print(struct invocation *invocation, const char *vendor, const char *url);
