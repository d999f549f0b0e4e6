/* source.h: Fetches an image from any source that a person can name into one OCI layout. */
#pragma once
#include "clients/cli/images/tool.h"

/* These name the OCI layout in the import's folder, and the image in that layout. */
#define LAYOUT_NAME "layout"
#define LAYOUT_IMAGE (LAYOUT_NAME ":image")
/* If the source is a path, the import's folder has a link to it with this name. */
#define SOURCE_LINK_NAME "source"

/* Fetches the image. With `is_insecure`, a registry need not have a certificate that this host
 * trusts. */
int source_fetch(struct image_import *import, bool is_insecure);

/* Refuses a layer that has a path that leads outside the image's root. */
int source_validate_layer(struct image_import *import, const char *path);
