/* unpack.h: Unpacks an import's OCI layout into an image's record and files. */
#pragma once
#include "clients/cli/images/tool.h"

/* Fills in the digest, the variables and the folder. */
int unpack_describe(struct image_import *import, PbImage *image);

/* Leaves IMAGE_ROOT_NAME in the import's folder, and no layout. */
int unpack_files(struct image_import *import);
