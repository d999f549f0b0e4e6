/* work.h: Does what a message asks, by calling the broker on its sender's behalf. */
#pragma once
#include "clients/chat/bridge/interaction.h"

/* Starts the work, which ends with one of reply.h's endings. It does not free the interaction
 * before it returns. */
void work_start(struct interaction *interaction);

/* Calls the broker for the sender. Any idempotency key is derived from the event, so the call has
 * no second effect, whichever bridge repeats it. */
void work_call(struct broker_call *call, enum call_id id, void *request, channel_done_fn *on_done);

/* Calls back once after the delay, with the interaction as the context. */
void work_schedule(struct interaction *interaction, int64_t delay_ms, event_callback_fn callback);
