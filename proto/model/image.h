/* image.h: Parses the references that name images.
 *
 *     NAME                         a shared image, or the caller's own
 *     OWNER/NAME                   that owner's image
 *     docker://REGISTRY/NAME:TAG   a *remote* image, which is in a registry
 *
 * The first two may end with @sha256:HEX, which pins them to exactly one image. A remote image may
 * have the digest of its manifest there, which is simply part of its name. */
#pragma once
#include "base/memory.h"
#include "base/string_list.h"
#include "proto/error.h"

#define IMAGE_DIGEST_PREFIX "sha256:"
#define IMAGE_DIGEST_DIGITS 64
#define IMAGE_REMOTE_PREFIX "docker://"
/* The `source` of an image that Commit made is this, and then the key of the sandbox. */
#define IMAGE_SOURCE_SANDBOX "sandbox "
#define IMAGE_REFERENCE_SIZE 512

/* One worker's host can keep this many named images, and reports this many cached ones. */
#define IMAGES_MAX 4096
#define IMAGE_LAYERS_MAX 127

bool image_digest_is_valid(const char *digest);

/* Returns the hexadecimal part of a valid digest. */
static inline const char *image_digest_digits(const char *digest)
{
    return digest + strlen(IMAGE_DIGEST_PREFIX);
}

bool image_is_remote(const char *reference);

/* The first checks a NAME alone, and the second any reference. `field` names it in the error. */
int image_name_check(const char *field, const char *name, struct error *error);
int image_reference_check(const char *field, const char *reference, struct error *error);

/* Returns the digest that the reference is pinned to, or NULL. It points into the reference. */
const char *image_pin(const char *reference);

/* Returns the reference without that digest. */
char *image_unpin(const char *reference, struct arena *arena);

/* Returns the OWNER of OWNER/NAME, or "" if the reference has none. */
char *image_owner(const char *reference, struct arena *arena);

/* Returns NAME@DIGEST. */
char *image_reference(const PbImage *image, struct arena *arena);

/* image_matches reports whether `wanted` equals `reference`, or is its name without the digest. */
bool image_matches(const char *wanted, const char *reference);
bool images_have(const struct string_list *references, const char *wanted);

/* Completes a registry's image as Docker does, so that "debian" and "docker://debian" both become
 * "docker://docker.io/library/debian:latest". Returns NULL if the text cannot be such a name. */
char *image_remote_complete(const char *text, struct arena *arena);

/* Returns the registry of a complete remote reference, as HOST[:PORT]. */
char *image_remote_host(const char *reference, struct arena *arena);

/* Returns a complete remote reference without its tag and digest. */
char *image_remote_repository(const char *reference, struct arena *arena);

/* Lists what a name in FROM may mean, in order: one of our images, and then a remote one. The list
 * is empty if it can mean neither. */
struct string_list image_base_meanings(const char *text, struct arena *arena);

/* Returns the name under which a worker caches an image that has that digest or remote name. */
char *image_cache_key(const char *digest_or_remote, struct arena *arena);
