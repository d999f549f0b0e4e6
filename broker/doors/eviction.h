/* eviction.h: which connections the lobby closes when one of its bounds is reached. */
#pragma once
#include "broker/doors/lobby.h"

/* Closes some of a full group's connections, and returns how many.
 *
 * Strangers go first, and while there are any, nobody else goes. Next come the idle connections of
 * the caller who has the most, and then other idle ones. A connection with a call in progress is
 * closed only if its caller has over three quarters of the places. A connection always has a second
 * in which to begin a call. */
size_t eviction_make_room(struct visitors *visitors, size_t places);

/* Finds the caller whose connections hold the most memory together, and gives the largest of those.
 * Strangers count as one caller. */
struct visitor *eviction_find_largest(struct visitors *const groups[LOBBY_GROUP_COUNT],
                                      bool only_strangers);
