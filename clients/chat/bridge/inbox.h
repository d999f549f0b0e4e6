/* inbox.h: Keeps the records of one tenant's interactions at the broker, and takes over those that
 * another bridge has left. */
#pragma once
#include "clients/chat/bridge/interaction.h"

struct inbox {
    struct bridge *bridge;
    struct tenant *tenant;
    PbInboxHolder *holder;
    struct broker_call claiming;
    struct event *timer;
    /* It has all that an earlier bridge left here, so new messages cannot overtake those. */
    bool has_claimed;
};

/* Returns a name for this bridge that no other running process has, and that it has again after a
 * restart on this host. It is reserved for as long as the descriptor is open. */
char *inbox_place_reserve(const char *config_path, struct arena *arena, int *ret_fd);

/* The inbox is allocated in the bridge's arena. */
struct inbox *inbox_open(struct bridge *bridge, struct tenant *tenant, char *place);

/* Accepts NULL. */
void inbox_close(struct inbox *inbox);

/* Stores a new interaction, and then answers its receipts. The interaction is freed if its message
 * has been handled before. */
void inbox_add(struct interaction *interaction);

/* Stores the record, and then calls `on_saved`. If the bridge no longer holds the entry, the
 * interaction is freed instead. */
void inbox_save(struct interaction *interaction, void (*on_saved)(struct interaction *interaction));

/* Stores that the final reply has been posted, and frees the interaction. */
void inbox_finish(struct interaction *interaction);
