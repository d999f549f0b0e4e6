/* daemon_options.h: Defines the command-line options of the broker and the worker. They are shared
 * because the sandgate command checks and documents them before it executes one of those
 * programs. */
#pragma once
#include "proto/options/options.h"

/* `slots` has this value until an option sets it. */
#define SLOTS_UNSET UINT32_MAX
#define SLOTS_MAX 1024
/* This limit includes the jobs that have yielded their slots. */
#define WORKER_JOBS_MAX 2048

struct daemon_settings {
    uint32_t slots;
    uint32_t jobs_max; /* This is 0 until an option sets it. */
    uint32_t drain_ms;
    uint32_t sandboxes_max;
    uint32_t sandbox_memory_mib; /* Zero means no limit. */
    char *scratch;
    char *log_format;
    uint32_t image_cache_mib;
    uint32_t compiler_cache_mib;
    struct string_list registries; /* A broker's own workers ignore these. */

    bool serves_e2b; /* Only the broker has this. */

    /* These two describe a worker's environment. The broker ignores them. */
    bool is_unconfined;
    char *provider;
};
#define DAEMON_DEFAULTS                                   \
    ((struct daemon_settings){.slots = SLOTS_UNSET,       \
                              .drain_ms = 10000,          \
                              .sandboxes_max = 512,       \
                              .compiler_cache_mib = 1024, \
                              .image_cache_mib = 20 * 1024})

/* Each of these tables fills a struct daemon_settings. */
extern const struct option daemon_options[];
extern const struct option broker_options[];
extern const struct option worker_options[];

int daemon_log_format_apply(const struct daemon_settings *settings, struct error *error);

/* Applies the defaults for `slots` and `jobs_max`, and checks their ranges. */
int daemon_slots_resolve(struct daemon_settings *settings, uint32_t fewest, struct error *error);
