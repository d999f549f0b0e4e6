/* unpack.h: from the workshop's OCI layout to an image's record and its files. */
#pragma once
#include "clients/cli/images/tool.h"

/* Fills in the digest, the variables and the folder. */
int unpack_describe(struct workshop *workshop, PbImage *image);

/* Leaves IMAGE_ROOT_NAME in the workshop's folder, and no layout. */
int unpack_files(struct workshop *workshop);
