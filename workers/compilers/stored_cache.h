/* stored_cache.h: Keeps compilers' caches on the worker's disk, in a folder that workers may share.
 *
 *   KEY-RANDOM/         Whoever uses the cache holds a shared lock on this, so it is not evicted.
 *   KEY-RANDOM/files/   Compilers see this, read-only. It never changes.
 *   KEY-RANDOM/record   A CacheRecord. It is written last, so a cache that has one is complete. */
#pragma once
#include "proto/schema.h"

struct stored_cache {
    struct arena *arena;
    int lock_fd;
    const char *files_path;
    const PbCacheRecord *record;
};

/* Returns a cache with that key whose inputs have not changed, or NULL. */
struct stored_cache *stored_cache_open(const char *parent, const char *key);

/* Accepts NULL. */
void stored_cache_close(struct stored_cache *cache);

struct cache_delivery {
    const char *parent;
    const char *key;
    uint64_t budget_bytes;      /* This is for all the caches in `parent`. */
    const PbManifest *manifest; /* A fetched folder, and then what is in it. */
    int contents_fd;
    PbCacheRecord record; /* Fill in only its inputs and their stamp. */
};

/* Stores a new cache, and evicts those that were used longest ago to make room. Returns -EDQUOT if
 * it does not fit in the budget, and -EBADMSG if the manifest has anything but folders and regular
 * files. This waits for the disk, so call it off the event loop. */
int stored_cache_add(const struct cache_delivery *delivery);
