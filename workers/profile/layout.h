/* layout.h: Works out where a sandbox shows the host folders that its job is granted. */
#pragma once

#include "authz/host/roots.h"

/* Describes a host folder or file, by its canonical path, that the sandbox shows at the same
 * path. */
int layout_root_new(const char *path, unsigned rights, struct arena *arena,
                    PbLayoutRoot **ret_root);

/* Adds a symbolic link, so that a path which leads to a root on the host does so in the sandbox
 * too. */
void layout_add_name(PbLayout *layout, const char *logical, const char *canonical,
                     struct arena *arena);

/* Adds the roots to the layout. Drops the links whose paths are inside a root, since the root
 * already provides them. */
int layout_complete(PbLayout *layout, const struct roots *roots, bool can_forbid_deletion,
                    struct error *error);

/* Makes the image the root file system of a layout that is otherwise complete. */
int layout_add_image(PbLayout *layout, const PbLocalImage *image, const char *state_path,
                     const PbIdMap *ids, struct arena *arena, struct error *error);

/* Whether a root or a link is at that path in the sandbox, inside it or around it. */
bool layout_overlaps(const PbLayout *layout, const char *path);

/* Call this last. A caller must not hide or move what a profile shows, so a view that overlaps any
 * of that is left out. */
void layout_add_view(PbLayout *layout, PbView *view, struct arena *arena);

/* Returns false if the layout shows something in, at or above that user's home. */
bool layout_add_login(PbLayout *layout, char *login, struct arena *arena);
