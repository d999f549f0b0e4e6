/* id_map.h: Makes user namespaces in which an image's files have the owners that the image gives
 * them. */
#pragma once
#include <sys/types.h>

#include "proto/schema.h"

/* An image may use the ids below this number. When the host's root makes the namespace, it is not
 * one of the image's users, and it appears inside as this id. */
#define ID_MAP_COUNT 65536

/* These ids lie above the ranges that distributions and systemd assign, and below 2^31. Under root,
 * sandboxes use the first range and images use the second. */
#define SPARE_ID_FIRST 0x70000000U
#define SPARE_ID_COUNT 4096
#define IMAGE_ID_FIRST (SPARE_ID_FIRST + ID_MAP_COUNT)
#define NOBODY_ID 65534
/* All held sandboxes without an image use the spare id at this position. */
#define HELD_SPARE_NUMBER 2048
/* Without an image, runsc needs this many ids of its own. Under root they are the last spare ids.
 */
#define RUNSC_ID_COUNT 2
#define RUNSC_ID_FIRST (SPARE_ID_FIRST + SPARE_ID_COUNT - RUNSC_ID_COUNT)

/* Translates `id` to the parent of this process's user namespace. Returns -1 if the id is not
 * mapped. */
long long id_outside(unsigned id);

/* Returns a map that has only the caller, as root. */
PbIdMap *id_map_of_self(struct arena *arena);

/* Returns a map whose root is the user who owns the files of held sandboxes without an image. */
PbIdMap *id_map_of_held(struct arena *arena);

/* Writes uid_map and gid_map, in the kernel's format, for a process that has just entered a new
 * user namespace. */
int id_map_write(pid_t pid, const char *users, const char *groups);
int id_map_deny_groups(pid_t pid);

/* Applies a map to such a process. It uses newuidmap and newgidmap if the caller lacks the
 * privilege. */
int id_map_apply(const PbIdMap *map, pid_t pid);

/* Moves a single-threaded process into a new user namespace with that map. An ordinary user becomes
 * its root. */
int id_map_unshare(const PbIdMap *map);

/* Does the same for an ordinary user, so that it can change the files of all those ids. It does
 * nothing for the host's root. */
int id_map_enter(const PbIdMap *map);
