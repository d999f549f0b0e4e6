/* cache_build.h: Builds one compiler's cache in a sandbox, and stores it.
 *
 * The build sees only the language's definition and its toolchain, and nothing of any job. It takes
 * its turn for a slot like a batch job. */
#pragma once
#include "workers/profile/resolved_profile.h"
#include "workers/slots/scheduler.h"

/* After this failure, the next build is likely to succeed. */
#define CACHE_TOOLCHAIN_CHANGED "the toolchain changed meanwhile"

struct cache_build;

/* What all the builds of a worker share. */
struct cache_settings {
    struct event_base *loop;
    struct isolation *isolation;
    struct scheduler *scheduler;
    struct host_policy *host_policy;
    uint32_t cores;
    const char *folder; /* The caches are kept here. It is NULL if the worker has no such place. */
    uint64_t budget_bytes;
};

/* Says which cache to build. */
struct cache_recipe {
    const char *key;
    const PbLanguage *language;
    const char *program;         /* The path of the language's compiler. */
    struct string_list runtimes; /* Folders that hold the toolchain, as in Job. */
};

/* `failure` is NULL if the cache was stored. The callback may free the build. */
typedef void cache_built_fn(void *context, const char *failure);

/* Copies the recipe. The settings must outlive the build. */
struct cache_build *cache_build_start(const struct cache_settings *settings,
                                      const struct cache_recipe *recipe, cache_built_fn *on_built,
                                      void *context);

/* If the build has not ended, close the isolation back end first. Accepts NULL. */
void cache_build_free(struct cache_build *build);
