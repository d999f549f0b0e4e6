/* unpack.h: Unpacks an import's OCI layout into an image's record and files. */
#pragma once
#include "clients/cli/images/tool.h"

/* Fills in the image's digest, environment variables and working folder. */
int unpack_describe(struct image_import *import, PbImage *image);

/* Unpacks the files into IMAGE_ROOT_NAME in the import's folder, and removes the layout. */
int unpack_files(struct image_import *import);

/* Removes the file capabilities of the image in that folder. Linux refuses to start a program that
 * has one which jobs lack, as ping does. */
int unpack_remove_capabilities(struct image_import *import, const char *folder);
