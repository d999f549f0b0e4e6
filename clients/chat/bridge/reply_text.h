/* reply_text.h: Composes an interaction's messages, so that each fits the vendor's limit. They are
 * allocated in the arena, and do not point into the interaction. */
#pragma once
#include "clients/chat/bridge/interaction.h"

struct reply reply_for_approval(const struct interaction *interaction, struct arena *arena);
struct reply reply_for_progress(const struct interaction *interaction, struct arena *arena);
struct reply reply_for_ending(const struct interaction *interaction, struct arena *arena);

/* Reports whether the final reply leaves out some of the output. */
bool reply_cuts_output(const struct interaction *interaction);
