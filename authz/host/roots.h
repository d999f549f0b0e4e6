/* roots.h: A root is a folder or file on the host that a job may access. This module resolves
 * roots, and checks the rules on how they may overlap. */
#pragma once

#include "base/string_list.h"
#include "proto/options/locations.h"

struct root {
    const char *logical; /* This is the name that error messages use. */
    const char *path;    /* This is the canonical path. */
    unsigned rights;
};

/* To initialize a list of roots, set only the arena. */
struct roots {
    struct arena *arena;
    struct root *items;
    size_t count;
};

/* These are the paths that no root may expose. */
struct protected_paths {
    /* No job may read these absolute paths, which are state folders and token files. */
    struct string_list secret_paths;
    const char *config_path; /* No job may write to this absolute path. It may be NULL. */
    /* No job may write to this folder, which holds Sandgate's own programs. */
    const char *program_folder;
    /* No job may write to this folder, where workers with no state folder keep their caches. It may
     * be NULL. */
    const char *cache_folder;
};

struct protected_paths protected_paths_of(const struct locations *locations, struct arena *arena);

/* Adds a root. If one with the same path exists, their rights are merged. The list stays sorted by
 * path. */
void roots_add(struct roots *roots, const char *logical, const char *path, unsigned rights);

/* Adds a root for each workspace and mount in a profile's resolved paths. */
void roots_add_confirmed(struct roots *roots, const PbConfirmation *confirmation);

/* Returns the first root that is or contains the path and has all those rights, or NULL if there is
 * none. */
const struct root *roots_find(const struct roots *roots, const char *path, unsigned rights);

/* Refuses a root that exposes a protected path. It also refuses a root that lies inside another but
 * has fewer rights, because the outer root's rights would apply. */
int roots_check(const struct roots *roots, const struct protected_paths *protected_paths,
                struct error *error);
