/* path.h: Works on paths as text, and opens a path without following any link. Results live in the
 * arena. */
#pragma once

#include <stdbool.h>

#include "base/arena.h"

/* Whether `path` is `folder` or lies in it. Neither ends with a slash, unless it is "/". */
bool path_is_within(const char *path, const char *folder);

/* Whether it is absolute, and text that a message can hold. */
bool path_is_storable(const char *path);

char *path_join(const char *folder, const char *name, struct arena *arena);
char *path_folder(const char *path, struct arena *arena);

/* Starts a relative path at `base`, or at the current folder if that is NULL, and drops "." parts
 * and doubled or trailing slashes. Links and ".." stay. */
char *path_absolute(const char *path, const char *base, struct arena *arena);

/* With every link followed; NULL, with errno set, if it leads nowhere. */
char *path_canonical(const char *path, struct arena *arena);

/* The same for an absolute path whose last parts may not exist yet. */
char *path_canonical_or_planned(const char *path, struct arena *arena);

/* Like open, close-on-exec, but ELOOP if any part of the path is a link. */
int path_open_linkless(const char *path, int flags);
