/* roots.h: Resolves the host's folders and files that a job may see, and checks the rules on how
 * they may overlap. */
#pragma once

#include "base/string_list.h"
#include "proto/options/locations.h"

struct root {
    const char *logical; /* What errors call it. */
    const char *path;    /* Canonical. */
    unsigned rights;
};

/* Start it with only the arena. */
struct roots {
    struct arena *arena;
    struct root *items;
    size_t count;
};

/* What no root may touch. */
struct protected_paths {
    struct string_list
        secret_paths;           /* Absolute. Not even to read: state folders and token files. */
    const char *config_path;    /* Absolute, or NULL. Not to write. */
    const char *program_folder; /* Nor this, where Sandgate's own programs are. */
};

struct protected_paths protected_paths_of(const struct locations *locations, struct arena *arena);

/* Roots with one path merge their rights. The list stays in the order of paths. */
void roots_add(struct roots *roots, const char *logical, const char *path, unsigned rights);

/* Adds the workspaces and mounts among a profile's resolved paths. */
void roots_add_confirmed(struct roots *roots, const PbConfirmation *confirmation);

/* The first root with all those rights that holds the path or is it; NULL if there is none. */
const struct root *roots_find(const struct roots *roots, const char *path, unsigned rights);

/* Refuses a root that is protected, or that is inside another and lacks any of its rights. */
int roots_check(const struct roots *roots, const struct protected_paths *protected_paths,
                struct error *error);
