/* image_store.h: Adds and removes a host's images. Changes take turns. An image exists from when
 * its record is written, and any folder without one is removed, so a crash at any point leaves
 * nothing half done. */
#pragma once
#include "authz/host/images.h"

struct image_store {
    struct arena *arena;
    struct record_file record_file;
    const char *folder; /* Canonical. */
    const PbIdMap *ids;
    int lock_fd;
};

/* Waits for its turn. Call image_store_done even if it fails. */
int image_store_init(struct image_store *store, const char *state_path, struct arena *arena,
                     struct error *error);
void image_store_done(struct image_store *store);
#define AUTO_IMAGE_STORE __attribute__((cleanup(image_store_done)))

/* `image` has its name and its source, and gets the rest. To add the same again changes nothing. */
int image_store_add(struct image_store *store, PbImage *image, bool is_insecure,
                    struct error *error);

int image_store_remove(struct image_store *store, const char *name, struct error *error);
