/* unknown_key.h: Explains a key that does not exist, and suggests another only if that is likely to
 * be the one that was meant. */
#pragma once
#include "base/string_list.h"
#include "proto/error.h"

/* `keys` lists the valid keys. `inner_keys` lists those one level down, as in "limits.wall_ms", and
 * may be NULL. `path` is the error's target. Returns a negative errno. */
int unknown_key_refuse(const char *key, const char *path, const struct string_list *keys,
                       const struct string_list *inner_keys, struct error *error);
