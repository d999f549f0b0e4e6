/* source.h: Fetches an image from any source that a person can name into one OCI layout. */
#pragma once
#include "clients/cli/images/tool.h"

/* In the import's folder: the layout, and the image in it. */
#define LAYOUT_NAME "layout"
#define LAYOUT_IMAGE (LAYOUT_NAME ":image")
/* Also there: a link to the source, if that is a path. */
#define SOURCE_LINK_NAME "source"

/* With `is_insecure`, a registry need not have a certificate that this host trusts. */
int source_fetch(struct image_import *import, bool is_insecure);

/* Refuses a layer with a path that leads outside it. */
int source_vet_layer(struct image_import *import, const char *path);
