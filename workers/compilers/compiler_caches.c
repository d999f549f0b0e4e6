#include "workers/compilers/compiler_caches.h"

#include <regex.h>
#include <sys/param.h>

#include "authz/policy/rights.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/model/job.h"
#include "proto/model/result.h"
#include "workers/plan/stamp.h"
#include "workers/plan/toolchain.h"
#include "workers/profile/layout.h"

#define DEMANDS_MAX 64
#define DEFAULT_AFTER 3
#define RETRY_MS (10 * 60 * SECOND_MS)
#define MATCHED_BYTES_MAX (4 * KIB)

/* Counts the compilations that have missed one cache. */
struct demand {
    char key[DIGEST_TEXT_SIZE];
    uint32_t misses;
    int64_t missed_ms;
    int64_t retry_ms; /* After a failure, no build starts before this time. */
};

struct compiler_caches {
    struct cache_settings settings;
    struct demand demands[DEMANDS_MAX];
    int64_t quiet_until_ms;

    /* These are NULL unless a build is in progress. */
    struct cache_build *build;
    struct demand *built_demand;
    char *built_language;
};

struct compiler_caches *compiler_caches_new(const struct cache_settings *settings)
{
    struct compiler_caches *caches = memory_new(sizeof(*caches));

    caches->settings = *settings;
    return caches;
}

static void build_forget(struct compiler_caches *caches)
{
    cache_build_free(TAKE_POINTER(caches->build));
    free(TAKE_POINTER(caches->built_language));
    caches->built_demand = NULL;
}

void compiler_caches_free(struct compiler_caches *caches)
{
    if (caches != NULL)
        build_forget(caches);
    free(caches);
}

static void on_built(void *context, const char *failure)
{
    struct compiler_caches *caches = context;

    caches->built_demand->misses = 0;
    if (failure != NULL) {
        int64_t pause_ms = text_equal(failure, CACHE_TOOLCHAIN_CHANGED) ? SECOND_MS : RETRY_MS;

        caches->built_demand->retry_ms = clock_steady_ms() + pause_ms;
        log_line("The compiler of %s starts cold, because its cache could not be built: %s",
                 caches->built_language, failure);
    } else {
        log_event("cache_built", "language", caches->built_language);
    }
    build_forget(caches);
}

/* A new key takes the place of the one that was missed longest ago. */
static struct demand *demand_obtain(struct compiler_caches *caches, const char *key)
{
    struct demand *oldest = NULL;

    for (struct demand *demand = caches->demands; demand < caches->demands + DEMANDS_MAX;
         demand++) {
        if (text_equal(demand->key, key))
            return demand;
        if (demand != caches->built_demand &&
            (oldest == NULL || demand->missed_ms < oldest->missed_ms))
            oldest = demand;
    }
    *oldest = (struct demand){0};
    text_copy(oldest->key, sizeof(oldest->key), key);
    return oldest;
}

static void miss_count(struct compiler_caches *caches, const struct cache_recipe *recipe)
{
    struct demand *demand = demand_obtain(caches, recipe->key);
    uint32_t after = recipe->language->cache->after;

    demand->misses++;
    demand->missed_ms = clock_steady_ms();
    if (caches->build != NULL || demand->misses < (after != 0 ? after : DEFAULT_AFTER) ||
        demand->missed_ms < demand->retry_ms)
        return;

    caches->built_demand = demand;
    caches->built_language = string_copy(recipe->language->name);
    caches->build = cache_build_start(&caches->settings, recipe, on_built, caches);
}

static bool code_matches(Bytes code, const char *pattern, struct arena *arena)
{
    const char *start = arena_copy(arena, code.data, MIN(code.len, MATCHED_BYTES_MAX));
    regex_t compiled;

    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;

    bool matches =
        regexec(&compiled, start + text_mark_length(start, strlen(start)), 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

/* Whether the compiler gets nothing but the code. A file, a variable or a host folder could change
 * which headers it finds, and so could code that is named like a header. */
static bool job_has_only_code(const PbAssignment *assignment, const PbJob *job)
{
    const char *extension = strrchr(job->code_name, '.');

    return job->n_files + job->n_env + assignment->profile.len == 0 && text_is_empty(job->cwd) &&
           (extension == NULL || text_ends_with(assignment->language->source, extension));
}

static bool path_is_free(const char *path, const PbJob *job, const struct plan_setting *setting,
                         struct arena *arena)
{
    for (size_t i = 0; i < job->n_files; i++)
        if (path_is_within(path_absolute(job->files[i]->path, setting->home, arena), path))
            return false;
    return setting->resolved.layout == NULL || !layout_overlaps(setting->resolved.layout, path);
}

/* An image has its own toolchain, and a profile that pins its programs may have one. */
static bool cache_applies(const PbAssignment *assignment, const PbJob *job,
                          const struct plan_setting *setting, struct arena *arena)
{
    const PbCompilerCache *cache = assignment->language->cache;

    return cache != NULL && setting->resolved.image == NULL && setting->resolved.entry == NULL &&
           (cache->exact || job_has_only_code(assignment, job)) &&
           path_is_free(COMPILER_CACHE_PATH, job, setting, arena) &&
           (text_is_empty(cache->links) || path_is_free(cache->links, job, setting, arena)) &&
           (text_is_empty(cache->when) || code_matches(job_code(job), cache->when, arena));
}

/* A toolchain that a job names for itself is trusted only by that job's owner, so the owner is then
 * a part of the key. */
static char *key_make(const PbAssignment *assignment, const struct cache_recipe *recipe,
                      struct arena *arena)
{
    PbAssignment *summary = pb_assignment_new(arena);
    struct stamp stamp = stamp_of_paths((char *[]){(char *)recipe->program}, 1);
    struct hasher *hasher = hasher_new();

    summary->language = assignment->language;
    summary->runtimes = recipe->runtimes.items;
    summary->n_runtimes = recipe->runtimes.count;
    summary->owner = recipe->runtimes.count > 0 ? assignment->owner : "";
    hasher_add(hasher, bytes_of_text(stamp.digest));
    hasher_add(hasher, message_pack(arena, summary));
    return hasher_finish(hasher, arena_take(arena, DIGEST_TEXT_SIZE));
}

static int setting_extend(struct plan_setting *setting, const struct stored_cache *cache,
                          struct arena *arena)
{
    PbLayout *layout =
        setting->resolved.layout != NULL ? setting->resolved.layout : pb_layout_new(arena);
    PbLayoutRoot *root = NULL;
    int status = layout_root_new(cache->files_path, RIGHT_READ, arena, &root);

    if (status < 0)
        return status;
    root->path = COMPILER_CACHE_PATH;
    ARENA_APPEND(arena, layout->roots, layout->n_roots, root);
    setting->resolved.layout = layout;
    setting->cache = cache->record;
    return 0;
}

struct stored_cache *compiler_caches_attach(struct compiler_caches *caches,
                                            const PbAssignment *assignment, const PbJob *job,
                                            struct plan_setting *setting, struct arena *arena)
{
    const struct cache_settings *settings = &caches->settings;
    struct cache_recipe recipe = {.language = assignment->language,
                                  .runtimes = {job->runtimes, job->n_runtimes}};

    if (!settings->isolation->features.confines || settings->budget_bytes == 0 ||
        !cache_applies(assignment, job, setting, arena))
        return NULL;

    const char *name = recipe.language->compile[0];
    recipe.program = strchr(name, '/') != NULL
                         ? name
                         : toolchain_locate(name, &setting->resolved.folders, arena);
    if (recipe.program == NULL)
        return NULL;
    recipe.key = key_make(assignment, &recipe, arena);

    struct stored_cache *cache =
        settings->folder != NULL ? stored_cache_open(settings->folder, recipe.key) : NULL;
    if (cache == NULL)
        miss_count(caches, &recipe);
    else if (setting_extend(setting, cache, arena) < 0)
        stored_cache_close(TAKE_POINTER(cache));
    return cache;
}

void compiler_caches_warn(struct compiler_caches *caches, const char *language, const char *reason)
{
    if (clock_steady_ms() < caches->quiet_until_ms)
        return;
    caches->quiet_until_ms = clock_steady_ms() + RETRY_MS;
    log_line("The compiler of %s starts cold, because it could not run with its cache: %s",
             language, reason);
}
