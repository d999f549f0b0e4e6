/* layout.h: Works out where a sandbox shows the host folders that its job is granted. */
#pragma once

#include "authz/host/roots.h"

/* A canonical path as it is now, to be shown at the same place. */
int layout_root_new(const char *path, unsigned rights, struct arena *arena,
                    PbLayoutRoot **ret_root);

/* A path that leads to a root on the host, and should in the sandbox too. */
void layout_add_name(PbLayout *layout, const char *logical, const char *canonical,
                     struct arena *arena);

/* Adds the roots, and drops the names that they or the runtime folders already provide. */
int layout_complete(PbLayout *layout, const struct roots *roots, bool can_forbid_deletion,
                    struct error *error);

/* For a complete layout: makes the image its root. */
int layout_add_image(PbLayout *layout, PbLayoutImage *image, struct arena *arena,
                     struct error *error);
