/* settings.h: Checks the `chat` section of the configuration, and sets up each vendor in it. */
#pragma once
#include "clients/chat/bridge/bridge.h"

int chat_settings_apply(struct bridge *bridge, const char *config_folder, struct error *error);

/* Frees what a successful chat_settings_apply made. */
void chat_settings_release(struct bridge *bridge);

/* Makes the same checks with no bridge. It does nothing if the policy has no `chat` section. */
int chat_settings_check(const struct policy *policy, const char *config_folder, struct arena *arena,
                        struct string_list *warnings, struct error *error);
