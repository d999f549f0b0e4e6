/* layer.h: Mounts an image under a private writable layer, as a sandbox's root. */
#pragma once

#include "proto/schema.h"

/* Makes the mount points that layer_enter needs, and the files that every image is
 * given. The current folder must be the root that is being built. */
int layer_prepare(const PbLayout *layout);

/* Makes the image and its layer the root of the caller's mount namespace, and moves /dev, /proc and
 * the writable folders into it. The caller must be the image's root user, and must have attached
 * IMAGE_FILES_PATH and IMAGE_LAYER_PATH. */
int layer_enter(const PbLayoutImage *image);
