/* path.h: Manipulates paths as strings, and opens a path without following symbolic links. Results
 * are allocated in the arena. */
#pragma once

#include <stdbool.h>

#include "base/arena.h"

/* Reports whether `path` is `folder` or lies inside it. Neither may end with a slash, unless it is
 * "/". */
bool path_is_within(const char *path, const char *folder);

/* Reports whether a path is absolute and is valid UTF-8, so that a protobuf string can hold it. */
bool path_is_storable(const char *path);

/* Reports whether any part of the path is "..". */
bool path_climbs(const char *path);

char *path_join(const char *folder, const char *name, struct arena *arena);
char *path_folder(const char *path, struct arena *arena);

/* Makes a path absolute, relative to `base` or, if that is NULL, to the current folder. It removes
 * "." parts and doubled or trailing slashes, but does not resolve links or "..". */
char *path_absolute(const char *path, const char *base, struct arena *arena);

/* Resolves every link in a path. Returns NULL and sets errno if the path does not exist. */
char *path_canonical(const char *path, struct arena *arena);

/* Resolves the links in an absolute path whose last parts may not exist yet. */
char *path_canonical_or_planned(const char *path, struct arena *arena);

/* Opens a path as close-on-exec. It fails with ELOOP if any part of the path is a symbolic link. */
int path_open_linkless(const char *path, int flags);
