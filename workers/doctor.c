#include "workers/doctor.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "authz/policy/languages.h"
#include "authz/policy/policy.h"
#include "base/program.h"
#include "base/text.h"
#include "proto/language.h"
#include "workers/diagnosis.h"
#include "workers/executors.h"
#include "workers/plan.h"
#include "workers/verdict.h"
#include "workers/warm_pool.h"

struct trial {
    struct event_base *loop;
    struct report ended;
};

static void finding(const char *mark, const char *topic, const char *text)
{
    printf("%-5s %-10s %s\n", mark, topic, text);
}

static int failure_show(const char *topic, const struct error *error)
{
    finding("FAIL", topic, error->message);
    finding("", "", error->resolution);
    return EXIT_SANDGATE;
}

static void host_features_show(const struct report *host, struct arena *arena)
{
    const struct host_features *features = &host->features;

    finding("ok", "isolation", "namespaces and seccomp work");
    if (features->landlock_abi != 0)
        finding("ok", "landlock", arena_format(arena, "ABI %d", features->landlock_abi));
    else
        finding("note", "landlock", "not available, so mounts alone guard the file system");

    if (features->cgroup_version != 0) {
        finding("ok", "limits",
                arena_format(arena, "cgroup v%d holds memory%s", features->cgroup_version,
                             features->cgroup_has_cpu ? ", tasks and cpus"
                                                      : " and tasks; affinity holds cpus"));
        return;
    }
    finding("WARN", "limits",
            arena_format(arena, "no cgroup: %s", diagnosis_describe(&host->failure, arena)));
    finding("", "",
            "Limits fall back to rlimits and a watchdog, which a configuration must allow.");
    finding("", "", diagnosis_cgroup_cure());
}

static void languages_show(const struct policy *policy, struct arena *arena)
{
    for (size_t i = 0; i < policy->language_count; i++) {
        const PbLanguage *language = policy->languages[i];
        const char *path = plan_locate(language_program(language), &(struct string_list){0}, arena);

        if (language_inline_mode(language->name) != NULL)
            continue;
        if (path != NULL)
            finding("ok", language->name, path);
        else
            finding("note", language->name,
                    arena_format(arena, "not found; install the package %s", language->package));
    }
}

static void on_trial_ended(void *context, const struct report *ended)
{
    struct trial *trial = context;

    trial->ended = *ended;
    event_base_loopbreak(trial->loop);
}

static void on_broken(void *context)
{
    /* The trial's run request ends too, and that is reported. */
}

static PbLimits *trial_limits(struct arena *arena)
{
    PbLimits *limits = pb_limits_new(arena);

    limits->wall_ms = 30000;
    limits->memory_mib = 64;
    limits->disk_mib = 1;
    limits->tasks = 8;
    return limits;
}

static int trial_prepare(struct run_request *run, struct arena *arena, struct error *error)
{
    PbJob *job = pb_job_new(arena);
    PbLimits *limits = trial_limits(arena);
    PbPlan *plan = NULL;

    job->shell = "echo test > /tmp/test";
    if (plan_make(arena, job, &(struct plan_setting){limits, 1, SANDBOX_HOME}, &plan, error) < 0)
        return -EINVAL;

    run->order.limits = plan_limits(limits);
    for (enum job_fd fd = 0; fd < JOB_FD_COUNT; fd++)
        run->fds[fd] = fd <= JOB_FD_STDERR ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    int status = plan_write(plan, &run->fds[JOB_FD_PLAN]);
    return status < 0 ? error_set_file(error, "write", "the plan", status) : 0;
}

static int trial_run(struct event_base *loop, struct executors *executors, struct arena *arena)
{
    struct trial trial = {.loop = loop};
    struct run_request run = {.on_ended = on_trial_ended, .context = &trial};
    struct error error;

    if (trial_prepare(&run, arena, &error) < 0)
        return failure_show("test job", &error);
    executors_run(executors, &run);
    event_base_dispatch(loop);

    const PbResult *result =
        verdict_judge(arena, &trial.ended, &executors_host(executors)->features);
    if (result->error != NULL) {
        error_from_message(&error, result->error);
        return failure_show("test job", &error);
    }
    bool passed = text_equal(result->verdict, VERDICT_OK);
    finding(passed ? "ok" : "FAIL", "test job",
            arena_format(arena, "verdict %s in %.1f ms", result->verdict, result->usage->wall_ms));
    return passed ? EXIT_SUCCESS : EXIT_SANDGATE;
}

static void on_start_ended(void *loop)
{
    event_base_loopbreak(loop);
}

/* Starts a warm Python as a worker would. Returns why it failed, or NULL. */
static const char *warm_python_try(struct event_base *loop, const PbLanguage *python,
                                   struct arena *arena)
{
    struct plan_setting setting = {trial_limits(arena), 1, SANDBOX_HOME, .language = python};
    struct executors_settings settings = {
        .count = 1, .on_broken = on_start_ended, .on_started = on_start_ended, .context = loop};
    PbJob *job = pb_job_new(arena);
    PbPlan *plan = NULL;
    struct error error;

    job->language = python->name;
    if (plan_make(arena, job, &setting, &plan, &error) < 0)
        return arena_string(arena, error.message);
    settings.layout =
        warm_pool_pack_layout(ROLE_OWNER, plan, setting.limits,
                              &(struct string_list){python->preload, python->n_preload}, arena);

    struct executors *executors = executors_new_unawaited(loop, &settings);
    event_base_dispatch(loop);

    const struct failure *failure = executors_start_failure(executors);
    const char *reason = failure != NULL ? diagnosis_describe(failure, arena) : NULL;
    executors_free(executors);
    return reason;
}

static void warm_python_show(struct event_base *loop, const struct policy *policy,
                             struct arena *arena)
{
    const PbLanguage *python = languages_find(policy, "python");

    if (python == NULL ||
        plan_locate(language_program(python), &(struct string_list){0}, arena) == NULL)
        return;
    if (!python->warm || !text_is_empty(python->runtime)) {
        finding("note", "warm start",
                "off, since the configuration gives Python 'warm: false' or a runtime");
        return;
    }

    const char *reason = warm_python_try(loop, python, arena);
    finding(reason == NULL ? "ok" : "WARN", "warm start",
            reason == NULL ? "Python jobs are forked from a running interpreter" : reason);
    if (reason != NULL)
        finding("", "", "Python jobs start cold, which is several times slower.");
}

/* The host can be checked whatever is wrong with its configuration. */
static struct policy *policy_obtain(const char *config_path)
{
    struct policy *policy = NULL;
    struct error error;

    if (policy_load(config_path, &policy, &error) < 0) {
        finding("WARN", "config", error.message);
        policy_load(NULL, &policy, &error);
    }
    return policy;
}

int doctor_examine(const char *config_path)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO(loop_free) struct event_base *loop = loop_new();
    struct executors_settings settings = {.count = 1, .on_broken = on_broken};
    struct executors *executors = NULL;
    struct utsname system;
    struct error error;

    uname(&system);
    finding("", "host",
            arena_format(arena, "Linux %s, %u cores, as %s", system.release, program_core_count(),
                         geteuid() == 0 ? "root" : "an ordinary user"));
    if (executors_new(loop, &settings, &executors, &error) < 0)
        return failure_show("isolation", &error);

    host_features_show(executors_host(executors), arena);

    AUTO(policy_free) struct policy *policy = policy_obtain(config_path);
    if (policy != NULL) {
        languages_show(policy, arena);
        warm_python_show(loop, policy, arena);
    }

    int exit_code = trial_run(loop, executors, arena);
    executors_free(executors);
    return exit_code;
}

int doctor_probe(void)
{
    AUTO(loop_free) struct event_base *loop = loop_new();
    struct executors *executors = NULL;
    struct error error;

    if (executors_new(loop, &(struct executors_settings){.count = 1, .on_broken = on_broken},
                      &executors, &error) < 0)
        return EXIT_SANDGATE;

    bool has_cgroup = executors_host(executors)->features.cgroup_version != 0;
    executors_free(executors);
    return has_cgroup ? EXIT_SUCCESS : EXIT_FAILURE;
}
