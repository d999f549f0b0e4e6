#include "workers/io/cache.h"

#include "base/clock.h"
#include "base/index.h"
#include "base/memory.h"

#define UNUSED_MS_MAX 600000
#define SWEEP_MS 60000

struct cache_entry {
    struct cache *cache;
    char *key;
    Bytes content; /* Its data is NULL until it is filled. */
    const struct cache_claim *maker;
    TAILQ_HEAD(, cache_claim) claims;
    TAILQ_ENTRY(cache_entry) link; /* It is in `unused` while it has no claims. */
    int64_t used_ms;
};

struct cache {
    struct index entries;
    TAILQ_HEAD(, cache_entry) unused; /* The one that has been unused the longest comes first. */
    uint64_t bytes;
    uint64_t budget_bytes;
    struct event *sweep;
};

static size_t entry_bytes(const struct cache_entry *entry)
{
    return sizeof(*entry) + entry->content.len;
}

static void entry_free(struct cache_entry *entry)
{
    index_remove(&entry->cache->entries, entry->key);
    entry->cache->bytes -= entry_bytes(entry);
    free(entry->content.data);
    free(entry->key);
    free(entry);
}

static void unused_drop(struct cache *cache, int64_t before_ms)
{
    struct cache_entry *next;

    for (struct cache_entry *entry = TAILQ_FIRST(&cache->unused);
         entry != NULL && (cache->bytes > cache->budget_bytes || entry->used_ms < before_ms);
         entry = next) {
        next = TAILQ_NEXT(entry, link);
        TAILQ_REMOVE(&cache->unused, entry, link);
        entry_free(entry);
    }
}

static void on_sweep(int fd, short what, void *context)
{
    unused_drop(context, clock_steady_ms() - UNUSED_MS_MAX);
}

struct cache *cache_new(struct event_base *loop, uint64_t budget_bytes)
{
    struct cache *cache = memory_new(sizeof(*cache));

    TAILQ_INIT(&cache->unused);
    cache->budget_bytes = budget_bytes;
    cache->sweep = loop_repeat(loop, SWEEP_MS, on_sweep, cache);
    return cache;
}

void cache_free(struct cache *cache)
{
    if (cache == NULL)
        return;
    unused_drop(cache, INT64_MAX);
    index_clear(&cache->entries, NULL);
    loop_forget(&cache->sweep);
    free(cache);
}

static struct cache_entry *entry_obtain(struct cache *cache, const char *owner, const char *name)
{
    AUTO_FREE char *key = string_format("%s\n%s", name, owner);
    struct cache_entry *entry = index_find(&cache->entries, key);

    if (entry == NULL) {
        entry = memory_new(sizeof(*entry));
        *entry = (struct cache_entry){cache, TAKE_POINTER(key)};
        TAILQ_INIT(&entry->claims);
        index_add(&cache->entries, entry->key, entry);
        cache->bytes += entry_bytes(entry);
    } else if (TAILQ_EMPTY(&entry->claims)) {
        TAILQ_REMOVE(&cache->unused, entry, link);
    }
    return entry;
}

enum cache_answer cache_claim(struct cache *cache, const char *owner, const char *name,
                              struct cache_claim *claim, struct event *wake)
{
    if (claim->entry == NULL) {
        claim->entry = entry_obtain(cache, owner, name);
        TAILQ_INSERT_TAIL(&claim->entry->claims, claim, link);
    }

    struct cache_entry *entry = claim->entry;
    if (entry->content.data != NULL)
        return CACHE_HIT;
    if (entry->maker == NULL)
        entry->maker = claim;
    claim->wake = entry->maker == claim ? NULL : wake;
    return entry->maker == claim ? CACHE_MISS : CACHE_PENDING;
}

static void waiters_wake(struct cache_entry *entry)
{
    struct cache_claim *claim;

    entry->maker = NULL;
    TAILQ_FOREACH (claim, &entry->claims, link)
        if (claim->wake != NULL)
            event_active(TAKE_POINTER(claim->wake), EV_TIMEOUT, 0);
}

void cache_fill(struct cache_claim *claim, struct evbuffer *content)
{
    struct cache_entry *entry = claim->entry;
    size_t size = evbuffer_get_length(content);

    entry->content = bytes_of(memory_resize(NULL, size + 1), size);
    evbuffer_remove(content, entry->content.data, size);
    entry->cache->bytes += size;
    waiters_wake(entry);
    unused_drop(entry->cache, INT64_MIN);
}

Bytes cache_bytes(const struct cache_claim *claim)
{
    return claim->entry->content;
}

void cache_release(struct cache_claim *claim)
{
    struct cache_entry *entry = TAKE_POINTER(claim->entry);

    if (entry == NULL)
        return;
    claim->wake = NULL;
    TAILQ_REMOVE(&entry->claims, claim, link);
    if (entry->maker == claim)
        waiters_wake(entry);
    if (!TAILQ_EMPTY(&entry->claims))
        return;
    if (entry->content.data == NULL) {
        entry_free(entry);
        return;
    }
    entry->used_ms = clock_steady_ms();
    TAILQ_INSERT_TAIL(&entry->cache->unused, entry, link);
    unused_drop(entry->cache, INT64_MIN);
}
