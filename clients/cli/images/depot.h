/* depot.h: changes to a host's images. They take turns. An image exists from when its record is
 * written, and any folder without one is removed, so a crash at any point leaves nothing half done.
 */
#pragma once
#include "authz/host/images.h"

struct depot {
    struct arena *arena;
    struct ledger ledger;
    const char *folder; /* Canonical. */
    const PbIdMap *ids;
    int lock_fd;
};

/* Waits for its turn. Call depot_done even if it fails. */
int depot_init(struct depot *depot, const char *state_path, struct arena *arena,
               struct error *error);
void depot_done(struct depot *depot);
#define AUTO_DEPOT __attribute__((cleanup(depot_done)))

/* `image` has its name and its source, and gets the rest. To add the same again changes nothing. */
int depot_add(struct depot *depot, PbImage *image, bool is_insecure, struct error *error);

int depot_remove(struct depot *depot, const char *name, struct error *error);
