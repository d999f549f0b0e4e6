/* held_orders.h: Stops, pauses and removes the held sandboxes of a store, by their ids. None of
 * these functions ends a run before it returns. */
#pragma once
#include "workers/held/sandbox_store.h"

/* These carry out the broker's orders. They accept a NULL store. */
void held_sandbox_stop(struct sandbox_store *store, const char *id);
void held_sandbox_kill(struct sandbox_store *store, const char *id);
void held_sandbox_pause(struct sandbox_store *store, const char *id);
void held_sandbox_remove(struct sandbox_store *store, const char *id);
void held_sandboxes_stop_all(struct sandbox_store *store);

/* Stops only the sandboxes that can save their processes, and does not cancel their jobs. Closing
 * the back end waits for those saves. It accepts a NULL store. */
void held_sandboxes_save_all(struct sandbox_store *store);

/* Removes this store's copy of a sandbox that has moved away, and no other store's. Returns the id
 * under which it is being removed. Accepts a NULL store. */
const char *held_sandbox_discard(struct sandbox_store *store, const char *id, struct arena *arena);

/* Whether the sandbox is running or has work. */
bool held_sandbox_is_busy(const struct sandbox_store *store, const char *id);
