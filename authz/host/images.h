/* images.h: Records the images that a host's administrator has added.
 *
 *     STATE/host/images.json        their names, digests and settings
 *     STATE/images/HEX/rootfs       their files, which never change
 *
 * Whoever uses an image has a shared lock on STATE/images/HEX, and whoever removes it the only
 * one. */
#pragma once
#include "authz/host/record_file.h"
#include "base/string_list.h"

#define IMAGES_FOLDER_NAME "images"
#define IMAGE_ROOT_NAME "rootfs"

extern const struct record_file_type images_type;

/* Returns the image's full reference, NAME@DIGEST. */
char *image_reference(const PbImage *image, struct arena *arena);

/* Finds an image by its name or its full reference. Returns NULL if there is none. */
const PbImage *images_find(const struct record_file *record_file, const char *wanted);

char *image_folder(const char *state_path, const char *digest, struct arena *arena);

/* Locks an image's folder with LOCK_SH or LOCK_EX. It returns -EWOULDBLOCK instead of waiting. */
int image_lock(const char *folder, int operation, int *ret_fd);

/* Chooses the host ids that an image's users map to. Under root, they are ids that nothing else
 * uses. For an ordinary user, the image's root is that user, and the other users are its
 * subordinate ids if it has any. */
PbIdMap *images_choose_ids(struct arena *arena);
