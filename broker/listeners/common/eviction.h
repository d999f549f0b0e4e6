/* eviction.h: Chooses which connections to close when the connection table reaches one of its
 * bounds. */
#pragma once
#include "broker/listeners/common/connection_table.h"

/* Closes some of a full group's connections, and returns how many.
 *
 * Anonymous connections go first, and no others are closed while there are any. Next come the idle
 * connections of the caller who has the most, and then other idle ones. A connection with a call in
 * progress is closed only if its caller has over three quarters of the group's connections. Every
 * connection gets a second in which to begin a call. */
size_t eviction_make_room(struct clients *clients, size_t places);

/* Finds the caller whose connections hold the most memory, and returns the largest of those
 * connections. All anonymous connections count as one caller. */
struct client *eviction_find_largest(struct clients *const groups[CONNECTION_TABLE_GROUP_COUNT],
                                     bool only_anonymous);
