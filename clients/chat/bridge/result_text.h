/* result_text.h: Says what a job gave, in the forms that a chat can show. */
#pragma once
#include "clients/chat/bridge/interaction.h"

/* Adds the compiler's messages and a cell's displays to the interaction's output, and its charts to
 * the files. Returns the words that say how the job ended. */
char *result_describe(struct interaction *interaction, const PbResult *result, struct arena *arena);
