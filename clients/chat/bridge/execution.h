/* execution.h: Runs a message's code as a job, in its conversation's session where it can, and
 * follows that job to its result. */
#pragma once
#include "clients/chat/bridge/interaction.h"

void execution_start(struct interaction *interaction);

/* Call this once `is_cancelled` is set. A job that does not exist yet is cancelled when it does. */
void execution_cancel(struct interaction *interaction);
