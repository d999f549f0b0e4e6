/* snapshot.h: Keeps a folder that holds what sandboxes see as /etc.
 *
 * All of a worker's sandboxes mount this one folder, so its size does not slow their start. It is
 * updated in place, so sandboxes that are already built see a new package's settings too. */
#pragma once
#include "proto/error.h"

struct etc_snapshot;

/* The snapshot is kept in a subfolder of `cache_path`, which workers and hosts may share. If that
 * is NULL or cannot be written, the snapshot is temporary. */
int etc_snapshot_new(const char *cache_path, struct etc_snapshot **ret_snapshot,
                     struct error *error);

/* Accepts NULL. */
void etc_snapshot_free(struct etc_snapshot *snapshot);

const char *etc_snapshot_path(const struct etc_snapshot *snapshot);

/* Call this before each run. It is quick unless a package has been installed or removed. */
void etc_snapshot_refresh(struct etc_snapshot *snapshot);
