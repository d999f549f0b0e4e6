#include "workers/warm/pool.h"

#include <sys/queue.h>

#include "base/clock.h"
#include "base/index.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/codec/digest.h"
#include "proto/message.h"
#include "workers/warm/settings.h"

#define ENTRIES_MAX 1024
#define MAKERS_MAX 2
#define POOL_BYTES_MAX (512 * MIB)
#define IDLE_MS 60000
/* This bounds how long jobs share a hash seed, and whatever a module has computed from the time. */
#define AGE_MS_MAX 600000
/* A job declines a snapshot, and starts cold, if its own files would have changed an import. */
#define DECLINES_MAX 8
/* A job is not charged for the imports in its snapshot, so they could decide whether it keeps to
 * its limits. It gets them only if each limit is at least this many times their cost. */
#define LIMIT_TO_COST_MIN 10

#define REASON_FULL "the worker's snapshots have filled their 512 MiB"
#define REASON_DECLINED "a module looks for files that the jobs bring"
#define REASON_COSTLY_PRELOAD \
    "the language's 'preload' takes over a tenth of their limit on time or memory"
#define REASON_COSTLY "the imports take over a tenth of the jobs' limit on time or memory"

/* Tracks one snapshot that runs have asked for, whether or not it has been made. Its key stands for
 * the runs' settings and the list of imports that the snapshot would have done. */
struct entry {
    TAILQ_ENTRY(entry) link;
    struct warm_pool *pool;
    struct arena *arena;
    const char *key;
    const char *owner;
    const char *imports;
    int64_t used_ms;
    int64_t made_ms;
    struct warm_maker *maker;
    struct warm_snapshot *snapshot;
    bool has_failed;     /* No snapshot is made again until the entry has expired. */
    const char *warning; /* Says why some jobs do without it. It may be NULL after a failure. */
};

struct warm_pool {
    struct warm_backend backend;
    void (*on_warning)(void *context);
    void *context;
    struct index by_key;
    TAILQ_HEAD(, entry) entries; /* The one that was used longest ago comes first. */
    struct entry *making[MAKERS_MAX];
    struct entry *warned; /* The latest entry that has a warning, or NULL. */
    struct event *sweep;
};

const char *warm_pool_warning(const struct warm_pool *pool)
{
    return pool != NULL && pool->warned != NULL ? pool->warned->warning : NULL;
}

static void entry_free(struct entry *entry)
{
    struct warm_pool *pool = entry->pool;

    if (pool->warned == entry) {
        pool->warned = NULL;
        pool->on_warning(pool->context);
    }
    TAILQ_REMOVE(&pool->entries, entry, link);
    index_remove(&pool->by_key, entry->key);
    warm_maker_free(entry->maker);
    warm_snapshot_release(entry->snapshot);
    arena_free(entry->arena);
}

static void entry_touch(struct entry *entry)
{
    entry->used_ms = clock_steady_ms();
    TAILQ_REMOVE(&entry->pool->entries, entry, link);
    TAILQ_INSERT_TAIL(&entry->pool->entries, entry, link);
}

static void entry_add(struct warm_pool *pool, const char *key, const char *owner,
                      const char *imports)
{
    struct entry *oldest = TAILQ_FIRST(&pool->entries);
    struct arena *arena = arena_new();
    struct entry *entry = arena_take(arena, sizeof(*entry));

    /* A stream of jobs that are all different does not push snapshots out. */
    while (pool->by_key.count >= ENTRIES_MAX && oldest != NULL &&
           (oldest->maker != NULL || oldest->snapshot != NULL))
        oldest = TAILQ_NEXT(oldest, link);
    if (pool->by_key.count >= ENTRIES_MAX && oldest != NULL)
        entry_free(oldest);

    *entry = (struct entry){.pool = pool,
                            .arena = arena,
                            .key = arena_string(arena, key),
                            .owner = arena_string(arena, owner),
                            .imports = arena_string(arena, imports),
                            .used_ms = clock_steady_ms()};
    TAILQ_INSERT_TAIL(&pool->entries, entry, link);
    index_add(&pool->by_key, entry->key, entry);
}

static void entry_warn(struct entry *entry, const char *reason)
{
    struct warm_pool *pool = entry->pool;

    entry->warning =
        text_is_empty(entry->imports)
            ? arena_format(entry->arena,
                           "Python jobs start cold, which is several times slower: %s.", reason)
            : arena_format(entry->arena, "Python jobs that import %.100s do so each time: %s.",
                           entry->imports, reason);
    if (!text_equal(text_or_empty(warm_pool_warning(pool)), entry->warning))
        log_line("%s", entry->warning);
    pool->warned = entry;
    pool->on_warning(pool->context);
}

static void entry_fail(struct entry *entry, const char *reason)
{
    warm_snapshot_release(TAKE_POINTER(entry->snapshot));
    entry->has_failed = true;
    entry_touch(entry);
    if (reason != NULL)
        entry_warn(entry, reason);
}

/* Returns the size of that owner's snapshots, or of everyone's if it is NULL. */
static uint64_t held_bytes(const struct warm_pool *pool, const char *owner)
{
    const struct entry *entry;
    uint64_t bytes = 0;

    TAILQ_FOREACH (entry, &pool->entries, link)
        if (entry->snapshot != NULL && (owner == NULL || text_equal(entry->owner, owner)))
            bytes += entry->snapshot->size_bytes;
    return bytes;
}

/* Drops the least recently used snapshot of the owner who holds the most. */
static void snapshot_evict(struct warm_pool *pool)
{
    struct entry *victim = NULL;
    struct entry *entry;
    uint64_t most_bytes = 0;

    TAILQ_FOREACH (entry, &pool->entries, link) {
        uint64_t bytes = entry->snapshot != NULL ? held_bytes(pool, entry->owner) : 0;

        if (bytes > most_bytes) {
            most_bytes = bytes;
            victim = entry;
        }
    }
    if (victim != NULL)
        entry_fail(victim, REASON_FULL);
}

static void on_made(void *context, struct warm_snapshot *snapshot, const char *reason)
{
    struct entry *entry = context;
    struct warm_pool *pool = entry->pool;

    entry->snapshot = snapshot;
    entry->made_ms = clock_steady_ms();
    entry_touch(entry);
    if (snapshot == NULL)
        entry_fail(entry, reason);
    warm_maker_free(TAKE_POINTER(entry->maker));
    for (size_t i = 0; i < MAKERS_MAX; i++)
        if (pool->making[i] == entry)
            pool->making[i] = NULL;
    while (held_bytes(pool, NULL) > POOL_BYTES_MAX)
        snapshot_evict(pool);
}

/* An owner has one maker at a time, so that its slow imports do not keep the others cold. */
static void entry_make(struct entry *entry, const PbWarmSettings *settings,
                       const struct string_list *imports)
{
    struct warm_pool *pool = entry->pool;
    struct entry **unused = NULL;

    for (struct entry **making = pool->making; making < pool->making + MAKERS_MAX; making++) {
        if (*making == NULL)
            unused = making;
        else if (text_equal((*making)->owner, entry->owner))
            return;
    }
    if (unused == NULL)
        return;
    entry->maker = warm_maker_new(&pool->backend, settings, imports, on_made, entry);
    *unused = entry;
}

/* Drops a snapshot that should no longer be used. One that most jobs decline is not made again for
 * a while, so that those jobs get one with fewer imports. */
static void entry_review(struct entry *entry)
{
    if (entry->snapshot->is_unusable || clock_steady_ms() - entry->made_ms >= AGE_MS_MAX)
        warm_snapshot_release(TAKE_POINTER(entry->snapshot));
    else if (entry->snapshot->declines >= DECLINES_MAX && !text_is_empty(entry->imports))
        entry_fail(entry, REASON_DECLINED);
}

/* Holds what one call of warm_pool_offer has found so far. */
struct search {
    struct warm_pool *pool;
    struct arena *arena;
    const struct run *run;
    const PbWarmSettings *settings;
    char digest[DIGEST_TEXT_SIZE]; /* That of the settings. */
    bool has_asked;                /* A snapshot is being made, or would be if a maker were free. */
    struct warm_snapshot *snapshot;
};

/* The following calls of search_try look for snapshots with these settings. */
static void search_use(struct search *search, const PbWarmSettings *settings)
{
    search->settings = settings;
    digest_of(message_pack(search->arena, settings), search->digest);
}

static bool limit_allows(uint64_t limit, uint64_t cost)
{
    return limit == 0 || limit / LIMIT_TO_COST_MIN >= cost;
}

/* Processor time stands in for wall time too, because it depends less on how busy the host was. */
static bool limits_allow(const PbLimits *limits, const struct warm_snapshot *snapshot)
{
    uint64_t cpu_ms = (uint64_t)snapshot->cpu_us / 1000;

    return limit_allows(limits->wall_ms, cpu_ms) && limit_allows(limits->cpu_ms, cpu_ms) &&
           limit_allows(limits->memory_mib * MIB, snapshot->size_bytes);
}

/* Python's own start is too small to matter, so only a snapshot with imports can cost too much. */
static bool entry_is_too_costly(const struct entry *entry, const struct run *run)
{
    bool has_imports = !text_is_empty(entry->imports) || run->assignment->language->n_preload > 0;

    return entry->snapshot != NULL && has_imports && !limits_allow(run->limits, entry->snapshot);
}

/* Looks for the snapshot with those imports, and has it made if it has been asked for before.
 * Returns false if it is known that it cannot be made. */
static bool search_try(struct search *search, const struct string_list *imports)
{
    const char *names = string_list_join(imports, " ", search->arena);
    const char *key = arena_format(search->arena, "%s %s", search->digest, names);
    struct entry *entry = index_find(&search->pool->by_key, key);

    if (entry == NULL) {
        entry_add(search->pool, key, search->settings->owner, names);
        return true;
    }
    if (entry->snapshot != NULL)
        entry_review(entry);
    if (entry->has_failed)
        return false;
    /* The entry is not touched, so it expires unless jobs with higher limits use it. */
    if (entry_is_too_costly(entry, search->run)) {
        if (entry->warning == NULL)
            entry_warn(entry, text_is_empty(names) ? REASON_COSTLY_PRELOAD : REASON_COSTLY);
        return true;
    }

    entry_touch(entry);
    search->snapshot = entry->snapshot;
    if (entry->snapshot == NULL && !TAKE(search->has_asked, true))
        entry_make(entry, search->settings, imports);
    return true;
}

/* This tries the snapshot with all of the run's imports, and then those with fewer. The last has
 * none. If it can, that one also leaves out the job's variables, so that more jobs can share it. */
struct warm_snapshot *warm_pool_offer(struct warm_pool *pool, const struct run *run)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct search search = {pool, arena, run};
    struct string_list imports = {0};
    const PbWarmSettings *exact = warm_settings_of(run, &imports, arena);

    if (exact == NULL)
        return NULL;
    search_use(&search, exact);
    for (; imports.count > 0 && search.snapshot == NULL; imports.count--)
        search_try(&search, &imports);
    if (search.snapshot != NULL)
        return search.snapshot;

    const PbWarmSettings *general = warm_settings_without_variables(exact, run->job, arena);
    if (general != NULL) {
        search_use(&search, general);
        if (search_try(&search, &imports))
            return search.snapshot;
        search_use(&search, exact);
    }
    search_try(&search, &imports);
    return search.snapshot;
}

static void on_sweep(int fd, short what, void *context)
{
    struct warm_pool *pool = context;
    struct entry *next;

    for (struct entry *entry = TAILQ_FIRST(&pool->entries); entry != NULL; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->maker == NULL && clock_steady_ms() - entry->used_ms >= IDLE_MS)
            entry_free(entry);
    }
}

struct attempt {
    struct event_base *loop;
    struct arena *arena;
    const char *reason;
};

static void on_tried(void *context, struct warm_snapshot *snapshot, const char *reason)
{
    struct attempt *attempt = context;

    if (snapshot == NULL)
        attempt->reason = arena_string(attempt->arena, reason != NULL ? reason : "Python exited");
    warm_snapshot_release(snapshot);
    event_base_loopbreak(attempt->loop);
}

const char *warm_pool_try(const struct warm_pool *pool, const struct run *run, struct arena *arena)
{
    struct attempt attempt = {pool->backend.loop, arena};
    struct string_list imports = {0};
    const PbWarmSettings *settings = warm_settings_of(run, &imports, arena);

    if (settings == NULL)
        return "the language's command or variables need a new interpreter";

    struct warm_maker *maker =
        warm_maker_new(&pool->backend, settings, &imports, on_tried, &attempt);
    event_base_dispatch(attempt.loop);
    warm_maker_free(maker);
    return attempt.reason;
}

struct warm_pool *warm_pool_new(const struct warm_backend *backend,
                                void (*on_warning)(void *context), void *context)
{
    struct warm_pool *pool = memory_new(sizeof(*pool));

    *pool = (struct warm_pool){*backend, on_warning, context};
    TAILQ_INIT(&pool->entries);
    pool->sweep = loop_repeat(backend->loop, IDLE_MS / 4, on_sweep, pool);
    return pool;
}

void warm_pool_free(struct warm_pool *pool)
{
    struct entry *next;

    if (pool == NULL)
        return;
    pool->warned = NULL;
    for (struct entry *entry = TAILQ_FIRST(&pool->entries); entry != NULL; entry = next) {
        next = TAILQ_NEXT(entry, link);
        entry_free(entry);
    }
    loop_forget(&pool->sweep);
    free(pool);
}
