/* reply.h: Decides what an interaction posts, and when. It posts one thing at a time, and always
 * the latest state. Its files come before the final reply, which can then say if any was refused.
 */
#pragma once
#include "clients/chat/bridge/interaction.h"

/* Marks the progress as out of date, so that it is sent again when the vendor's rate limits allow.
 */
void reply_update(struct interaction *interaction);

/* Each of these has the final reply posted, and the interaction freed after that. Only the third
 * posts the interaction's output and files, and only the last uses the ending in its record. */
void reply_end(struct interaction *interaction, const char *words, bool is_private);
void reply_end_with_error(struct interaction *interaction, const struct error *error);
void reply_end_with_output(struct interaction *interaction, const char *words);
void reply_resume(struct interaction *interaction);

/* Reports whether the bridge in `context` is waiting for the outcome of no post and no save. */
bool replies_are_settled(const void *context);

/* Tells the sender something once, without the broker's help and with no second try. */
void reply_notify(const struct interaction *interaction, const char *words);

/* Tells the sender of the interaction in `context`, once, that the broker is away. */
void reply_tell_delay(void *context);
