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
    int64_t expires_ms;            /* If it is unused at this time, it is dropped. */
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

static void unused_free(struct cache_entry *entry)
{
    TAILQ_REMOVE(&entry->cache->unused, entry, link);
    entry_free(entry);
}

static void excess_drop(struct cache *cache)
{
    struct cache_entry *next = TAILQ_FIRST(&cache->unused);

    while (next != NULL && cache->bytes > cache->budget_bytes)
        unused_free(TAKE(next, TAILQ_NEXT(next, link)));
}

static void expired_drop(struct cache *cache, int64_t now_ms)
{
    struct cache_entry *next;

    for (struct cache_entry *entry = TAILQ_FIRST(&cache->unused); entry != NULL; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->expires_ms <= now_ms)
            unused_free(entry);
    }
}

static void on_sweep(int fd, short what, void *context)
{
    expired_drop(context, clock_steady_ms());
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
    expired_drop(cache, INT64_MAX);
    index_clear(&cache->entries, NULL);
    loop_forget(&cache->sweep);
    free(cache);
}

static char *key_make(const char *owner, const char *name)
{
    return string_format("%s\n%s", name, owner);
}

static struct cache_entry *entry_obtain(struct cache *cache, const char *owner, const char *name)
{
    AUTO_FREE char *key = key_make(owner, name);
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
    excess_drop(entry->cache);
}

Bytes cache_bytes(const struct cache_claim *claim)
{
    return claim->entry->content;
}

static void unused_add(struct cache_entry *entry, int64_t lifetime_ms)
{
    entry->expires_ms = clock_steady_ms() + lifetime_ms;
    TAILQ_INSERT_TAIL(&entry->cache->unused, entry, link);
    excess_drop(entry->cache);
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
    unused_add(entry, UNUSED_MS_MAX);
}

void cache_put(struct cache *cache, const char *owner, const char *name, Bytes content,
               int64_t lifetime_ms)
{
    struct cache_entry *entry = entry_obtain(cache, owner, name);

    cache->bytes += content.len - entry->content.len;
    entry->content = bytes_of(memory_resize(entry->content.data, content.len + 1), content.len);
    memcpy(entry->content.data, content.data, content.len);
    unused_add(entry, lifetime_ms);
}

Bytes cache_get(struct cache *cache, const char *owner, const char *name)
{
    AUTO_FREE char *key = key_make(owner, name);
    const struct cache_entry *entry = index_find(&cache->entries, key);

    return entry != NULL && entry->expires_ms > clock_steady_ms() ? entry->content
                                                                  : bytes_of(NULL, 0);
}
