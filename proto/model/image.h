/* image.h: Parses an image's name. NAME means whatever a worker has by that name, and
 * NAME@sha256:HEX means exactly that image. */
#pragma once
#include "base/string_list.h"
#include "proto/error.h"

#define IMAGE_NAME_BYTES_MAX 64
#define IMAGE_DIGEST_PREFIX "sha256:"
#define IMAGE_DIGEST_DIGITS 64
#define IMAGE_REFERENCE_SIZE \
    (IMAGE_NAME_BYTES_MAX + sizeof("@" IMAGE_DIGEST_PREFIX) + IMAGE_DIGEST_DIGITS)

/* One worker's host can have this many images. */
#define IMAGES_MAX 1024

bool image_digest_is_valid(const char *digest);

/* Checks the syntax of an image reference. `field` names it in the error. */
int image_reference_check(const char *field, const char *reference, struct error *error);

/* image_matches reports whether `wanted` equals `reference`, or is its name without the digest. */
bool image_matches(const char *wanted, const char *reference);
bool images_have(const struct string_list *references, const char *wanted);

/* Reports whether the reference has a digest. */
bool image_is_pinned(const char *reference);

/* Compares two references by name, ignoring their digests. */
bool image_names_equal(const char *one, const char *other);
