/* image_version.h: Records what a memory image depends on, and checks that before a restore.
 *
 * An image holds no file of the host. If a program or a library had been upgraded in between, its
 * processes would go on with another file's bytes. These functions run in runsc's root. Each
 * returns NULL, or the reason why the processes cannot be kept. */
#pragma once
#include "workers/launcher/gvisor/bundle.h"

/* The supervisor writes the paths that guest/used_files.h lists to this file of the image, with a
 * NUL after each. */
#define IMAGE_FILES_NAME "files"
#define IMAGE_FILES_BYTES_MAX (4 * MIB)

/* Call the first before the image is saved, and the second afterwards. */
const char *image_version_check_files(const struct bundle *bundle, struct arena *arena);
const char *image_version_write(const struct bundle *bundle, struct arena *arena);

const char *image_version_check(const struct bundle *bundle, struct arena *arena);
