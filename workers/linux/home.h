/* home.h: A home is the folder on the worker's disk that has a held sandbox's files. A checkpoint
 * takes it whole. With no image, that is its /sandbox. On an image it holds:
 *
 *     image      the image's digest, since the layer means nothing on any other
 *     sandbox    its /sandbox
 *     layer      what it has changed in the image
 */
#pragma once

#include "proto/error.h"

/* Creates the parts of the home that are missing. Fails if the sandbox was made on another
 * image. */
int home_prepare(const char *home, const PbLayout *layout, struct error *error);

/* Gives a file in memory that holds the layout, with the home's roots added. */
int home_write_layout(const char *home, const PbLayout *layout, int *ret_fd);
