/* image_store.h: Adds and removes a host's images, one change at a time. An image exists once its
 * record has been written. Any folder without a record is removed, so a crash never leaves a
 * partial image. */
#pragma once
#include "authz/host/images.h"

struct image_store {
    struct arena *arena;
    struct record_file record_file;
    const char *folder; /* This is a canonical path. */
    const PbIdMap *ids;
    int lock_fd;
};

/* Opens the store, and waits for its lock. Call image_store_done even if this fails. */
int image_store_init(struct image_store *store, const char *state_path, struct arena *arena,
                     struct error *error);
void image_store_done(struct image_store *store);
#define AUTO_IMAGE_STORE __attribute__((cleanup(image_store_done)))

/* Adds an image. The caller sets its name and source, and this fills in the rest. Adding the same
 * image again changes nothing. */
int image_store_add(struct image_store *store, PbImage *image, bool is_insecure,
                    struct error *error);

int image_store_remove(struct image_store *store, const char *name, struct error *error);
