#include "proto/options/daemon_options.h"

#include <sys/param.h>

#include "base/log.h"
#include "base/program.h"
#include "base/text.h"

#define JOBS_FOR_EACH_SLOT 64

const struct option daemon_options[] = {
    {"slots", 0, OPTION_COUNT, offsetof(struct daemon_settings, slots), "N",
     "how many jobs use a processor here at once (one for each core)"},
    {"max-jobs", 0, OPTION_COUNT, offsetof(struct daemon_settings, jobs_max), "N",
     "how many jobs it has at once, paused ones too (64 for each slot)"},
    {"drain-time", 0, OPTION_DURATION, offsetof(struct daemon_settings, drain_ms), "TIME",
     "how long running jobs may go on after SIGTERM or Ctrl-C (10s)"},
    {"max-sandboxes", 0, OPTION_COUNT, offsetof(struct daemon_settings, sandboxes_max), "N",
     "how many held sandboxes run here at once (512)"},
    {"sandbox-memory", 0, OPTION_MIB, offsetof(struct daemon_settings, sandbox_memory_mib), "SIZE",
     "a cap on the sum of their memory limits (none)"},
    {"scratch", 0, OPTION_TEXT, offsetof(struct daemon_settings, scratch), "DIR",
     "a folder on this node's own disk for them (the state folder)"},
    {"image-cache", 0, OPTION_MIB, offsetof(struct daemon_settings, image_cache_mib), "SIZE",
     "disk space for fetched images and the steps of builds (20G)"},
    {"compiler-cache", 0, OPTION_MIB, offsetof(struct daemon_settings, compiler_cache_mib), "SIZE",
     "disk space for precompiled headers and the like (1G)"},
    {"log-format", 0, OPTION_TEXT, offsetof(struct daemon_settings, log_format), "NAME",
     "text or json (text)"},
    {0},
};

const struct option broker_options[] = {
    {"e2b", 0, OPTION_FLAG, offsetof(struct daemon_settings, serves_e2b), NULL,
     "serve E2B's SDKs, at listen.e2b or else 127.0.0.1:7704"},
    {0},
};

const struct option worker_options[] = {
    {"provider", 0, OPTION_TEXT, offsetof(struct daemon_settings, provider), "NAME",
     "linux or kubernetes (kubernetes in a pod, else linux)"},
    {"registry", 0, OPTION_LIST, offsetof(struct daemon_settings, registries), "HOST",
     "a registry that this worker may use, as HOST[:PORT] (none)"},
    {"unconfined", 0, OPTION_FLAG, offsetof(struct daemon_settings, is_unconfined), NULL,
     "run jobs with no sandbox and all your rights, for local or ssh"},
    {0},
};

int daemon_log_format_apply(const struct daemon_settings *settings, struct error *error)
{
    if (settings->log_format == NULL || text_equal(settings->log_format, "text"))
        return 0;
    if (!text_equal(settings->log_format, "json"))
        return error_set(error, ERROR_USAGE, "log-format", "--log-format names no format",
                         "Give it text or json");
    log_use_json();
    return 0;
}

int daemon_slots_resolve(struct daemon_settings *settings, uint32_t fewest, struct error *error)
{
    if (settings->slots == SLOTS_UNSET)
        settings->slots = MIN(program_core_count(), SLOTS_MAX);
    if (settings->slots < fewest || settings->slots > SLOTS_MAX)
        return error_set(error, ERROR_USAGE, "slots", "--slots is out of range",
                         fewest == 0 ? "Give it 0 to 1024" : "Give it 1 to 1024");
    if (settings->jobs_max == 0)
        settings->jobs_max = MIN(settings->slots * JOBS_FOR_EACH_SLOT, WORKER_JOBS_MAX);
    if (settings->jobs_max < settings->slots || settings->jobs_max > WORKER_JOBS_MAX)
        return error_set(error, ERROR_USAGE, "max-jobs", "--max-jobs is out of range",
                         "Give it at least as many as --slots, and at most 2048");
    return 0;
}
