/* fragments.h: Joins the messages that a vendor has split over several frames. It keeps 16 messages
 * of up to 1 MiB and 64 parts, and forgets the oldest first. */
#pragma once
#include "proto/message.h"

struct fragments;

struct fragments *fragments_new(void);
void fragments_free(struct fragments *fragments);

/* Adds the part with that position, counting from 0. Returns the whole message once every part has
 * come. Until then, and for a message that passes the bounds, the result's data is NULL. */
Bytes fragments_add(struct fragments *fragments, const char *id, size_t position, size_t count,
                    Bytes part, struct arena *arena);
