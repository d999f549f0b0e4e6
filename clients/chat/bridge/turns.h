/* turns.h: Starts each interaction when its turn has come. What a person asks of one sandbox is
 * done in the order in which it arrived, like the cells of a notebook. Other commands do not wait.
 */
#pragma once
#include "clients/chat/bridge/interaction.h"

/* Makes the bridge's `turn_timer`. */
void turns_begin(struct bridge *bridge);

bool turn_is_needed(const struct interaction *interaction);

/* Call this when an interaction has been stored or freed. It starts none before it returns. */
void turns_reconsider(struct bridge *bridge);
