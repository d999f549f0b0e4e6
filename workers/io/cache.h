/* cache.h: Keeps in memory what many jobs of one owner need: test data, and compiled programs.
 *
 * Only one job makes each entry, and the others wait for it. An entry that no job is using is
 * dropped after a while, or sooner if the cache is over its budget. */
#pragma once
#include <event2/buffer.h>
#include <sys/queue.h>

#include "base/loop.h"
#include "proto/message.h"

struct cache;

/* One job's use of one entry. A zeroed claim has none. */
struct cache_claim {
    struct cache_entry *entry;
    TAILQ_ENTRY(cache_claim) link;
    struct event *wake; /* NULL unless it is waiting. */
};

enum cache_answer {
    CACHE_HIT,
    CACHE_MISS,    /* The caller must fill the entry, or release it. */
    CACHE_PENDING, /* Another job is making it. Ask again when `wake` is activated. */
};

struct cache *cache_new(struct event_base *loop, uint64_t budget_bytes);

/* Every claim must have been released. Accepts NULL. */
void cache_free(struct cache *cache);

/* Claims an owner's entry. It may be called again with the same claim and the same names. */
enum cache_answer cache_claim(struct cache *cache, const char *owner, const char *name,
                              struct cache_claim *claim, struct event *wake);

/* Moves the buffer's contents into an entry that was a miss. */
void cache_fill(struct cache_claim *claim, struct evbuffer *content);

/* The bytes last until the claim is released. */
Bytes cache_bytes(const struct cache_claim *claim);

/* Accepts a zeroed claim, and leaves one. */
void cache_release(struct cache_claim *claim);

/* These are for entries that no job waits for, and whose names are never claimed. The first keeps a
 * copy for at most that long. The second returns bytes that last until the next call on the cache,
 * and whose data is NULL if there is no such entry. */
void cache_put(struct cache *cache, const char *owner, const char *name, Bytes content,
               int64_t lifetime_ms);
Bytes cache_get(struct cache *cache, const char *owner, const char *name);
