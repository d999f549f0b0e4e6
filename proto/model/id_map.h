/* id_map.h: Makes user namespaces in which an image's files have the owners that the image gives
 * them. */
#pragma once
#include <sys/types.h>

#include "proto/schema.h"

/* An image may use the ids below this. A caller who is root, and so is none of them, gets this
 * one. */
#define ID_MAP_COUNT 65536

/* Above the ranges that distributions and systemd hand out, and below 2^31. Under root, sandboxes
 * have the first range, and images the second. */
#define SPARE_ID_FIRST 0x70000000U
#define SPARE_ID_COUNT 4096
#define IMAGE_ID_FIRST (SPARE_ID_FIRST + ID_MAP_COUNT)
#define NOBODY_ID 65534

/* What `id` is outside our own user namespace; -1 if it does not exist here. */
long long id_outside(unsigned id);

/* The map with only the caller, as root. */
PbIdMap *id_map_of_self(struct arena *arena);

/* Writes the maps, as the kernel spells them, of a process that has just got a user namespace. */
int id_map_write(pid_t pid, const char *users, const char *groups);
int id_map_deny_groups(pid_t pid);

/* The same, through newuidmap and newgidmap where the caller may not do it. */
int id_map_apply(const PbIdMap *map, pid_t pid);

/* Makes an ordinary user with one thread the root of a new namespace. Root stays as it is. */
int id_map_enter(const PbIdMap *map);
