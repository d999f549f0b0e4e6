/* layer.h: Mounts an image under a private writable layer, as a sandbox's root. */
#pragma once

/* A step, in an executor's or an init process's root while that is the current folder: the places
 * that layer_enter needs, and what every image is given. */
int layer_prepare(void *context);

/* Makes it the root of the caller's mount namespace, and takes along /dev, /proc and the writable
 * folders. The caller is the image's root, and has attached IMAGE_FILES_PATH and
 * IMAGE_LAYER_PATH. */
int layer_enter(void);
