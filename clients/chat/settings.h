/* settings.h: Checks the `chat` section of the configuration, and sets up each vendor in it. */
#pragma once
#include "clients/chat/bridge/bridge.h"

int chat_settings_apply(struct bridge *bridge, struct error *error);
