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

/* NAME@DIGEST. */
char *image_reference(const PbImage *image, struct arena *arena);

/* By a name or a reference; NULL if there is none. */
const PbImage *images_find(const struct record_file *record_file, const char *wanted);

char *image_folder(const char *state_path, const char *digest, struct arena *arena);

/* `operation` is LOCK_SH or LOCK_EX. It never waits, and gives -EWOULDBLOCK. */
int image_lock(const char *folder, int operation, int *ret_fd);

/* Who an image's users are on this host. Under root they are ids that nobody else has. For an
 * ordinary user, root is that user, and the others are its subordinate ids, if it can use any. */
PbIdMap *images_choose_ids(struct arena *arena);
