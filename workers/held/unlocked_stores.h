/* unlocked_stores.h: Watches a state folder for sandbox stores that no worker has locked. */
#pragma once

#include "base/arena.h"
#include "base/loop.h"
#include "proto/schema.h"

struct unlocked_stores;

/* The path must outlive it. */
struct unlocked_stores *unlocked_stores_new(struct event_base *loop, const char *state_path,
                                            void (*on_changed)(void *context), void *context);

/* Accepts NULL. */
void unlocked_stores_free(struct unlocked_stores *unlocked_stores);

/* Fills `vacant_ids` and `vacant_local_id` with the stores that are vacant now. */
void unlocked_stores_describe(struct unlocked_stores *unlocked_stores, PbShelf *sandbox_store,
                              struct arena *arena);
