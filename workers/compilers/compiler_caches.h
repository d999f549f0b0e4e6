/* compiler_caches.h: Chooses the cache that a job's compiler starts from, such as a precompiled
 * header, and has the caches that jobs keep missing built, one at a time.
 *
 * A cache is made only from a language's definition and its toolchain, and sandboxes see it
 * read-only. So it holds nothing of any job, and all owners may share it. */
#pragma once
#include "workers/compilers/cache_build.h"
#include "workers/compilers/stored_cache.h"
#include "workers/plan/plan.h"

struct compiler_caches;

/* The folder's name must outlive the caches. */
struct compiler_caches *compiler_caches_new(const struct cache_settings *settings);

/* Close the isolation back end first. Accepts NULL. */
void compiler_caches_free(struct compiler_caches *caches);

/* If there is a cache for this compilation in a new sandbox, adds it to the setting and returns it.
 * Close it when the compiler has ended. Otherwise returns NULL, and may start a build. */
struct stored_cache *compiler_caches_attach(struct compiler_caches *caches,
                                            const PbAssignment *assignment, const PbJob *job,
                                            struct plan_setting *setting, struct arena *arena);

/* Logs that a compiler's sandbox failed when it had a cache, unless that was logged lately. */
void compiler_caches_warn(struct compiler_caches *caches, const char *language, const char *reason);
