#include "workers/doctor.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "authz/config/load.h"
#include "authz/policy/languages.h"
#include "authz/policy/policy.h"
#include "base/program.h"
#include "base/text.h"
#include "proto/model/language.h"
#include "proto/model/result.h"
#include "workers/gvisor/backend.h"
#include "workers/isolation/verdict.h"
#include "workers/plan/plan.h"
#include "workers/plan/toolchain.h"

#define TRIAL_SCRIPT "echo test > /tmp/test"
/* This succeeds on the kernels where the agent keeps an image's users from running at once. */
#define SHARED_PROC_SCRIPT "test $(stat -c %a /proc/self/environ) = 444"

struct trial {
    struct event_base *loop;
    const struct isolation *isolation;
    struct arena *arena;
    const PbResult *result;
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

static void languages_show(const struct policy *policy, struct arena *arena)
{
    for (size_t i = 0; i < policy->language_count; i++) {
        const PbLanguage *language = policy->languages[i];
        const char *path =
            toolchain_locate(language_program(language), &(struct string_list){0}, arena);

        if (language_inline_mode(language->name) != NULL)
            continue;
        if (path != NULL)
            finding("ok", language->name, path);
        else
            finding("note", language->name,
                    arena_format(arena, "not found; install the package %s", language->package));
    }
}

static void on_trial_ended(void *context, const struct run_report *ended)
{
    struct trial *trial = context;

    trial->result = verdict_judge(trial->arena, ended, &trial->isolation->features.enforced);
    event_base_loopbreak(trial->loop);
}

static void on_activity(void *context, const struct activity *activity)
{
}

/* If the back end breaks, the trial's run ends too, and that is reported. */
static void event_ignore(void *context)
{
}

/* Plans a small job as the worker would. It has either a `language` or a `script`. */
static int run_prepare(struct run *run, const PbLanguage *language, char *script,
                       struct arena *arena, struct error *error)
{
    PbAssignment *assignment = pb_assignment_new(arena);
    PbLimits *limits = pb_limits_new(arena);
    PbJob *job = pb_job_new(arena);

    limits->wall_ms = 30000;
    limits->memory_mib = language != NULL ? 512 : 64;
    limits->disk_mib = 1;
    limits->tasks = 8;
    assignment->owner = ROLE_OWNER;
    assignment->language = (PbLanguage *)language;
    if (language != NULL)
        job->language = language->name;
    else
        job->shell = script;
    *run = (struct run){.assignment = assignment, .job = job, .limits = limits, .arena = arena};
    for (enum run_stream stream = 0; stream < RUN_STREAM_COUNT; stream++)
        run->fds[stream] = -1;
    return plan_make(
        arena, job,
        &(struct plan_setting){limits, 1, SANDBOX_HOME, SANDBOX_NAME, .language = language},
        (PbPlan **)&run->plan, error);
}

/* Returns NULL if the script could not be run. */
static const PbResult *script_run(struct event_base *loop, struct isolation *isolation,
                                  char *script, struct arena *arena, struct error *error)
{
    struct trial trial = {loop, isolation, arena};
    struct run run;

    if (run_prepare(&run, NULL, script, arena, error) < 0)
        return NULL;
    run.on_activity = on_activity;
    run.on_ended = on_trial_ended;
    run.context = &trial;
    for (enum run_stream stream = 0; stream < RUN_STREAM_COUNT; stream++)
        run.fds[stream] = stream <= RUN_STDERR ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;

    int status = isolation->backend->start(isolation, &run);
    if (status < 0) {
        error_set_file(error, "write", "the plan", status);
        return NULL;
    }
    event_base_dispatch(loop);
    if (trial.result->error == NULL)
        return trial.result;
    error_from_message(error, trial.result->error);
    return NULL;
}

static int trial_run(struct event_base *loop, struct isolation *isolation, const char *topic,
                     struct arena *arena)
{
    struct error error;
    const PbResult *result = script_run(loop, isolation, TRIAL_SCRIPT, arena, &error);

    if (result == NULL)
        return failure_show(topic, &error);

    bool passed = text_equal(result->verdict, VERDICT_OK);
    finding(passed ? "ok" : "FAIL", topic,
            arena_format(arena, "verdict %s in %.1f ms", result->verdict, result->usage->wall_ms));
    return passed ? EXIT_SUCCESS : EXIT_SANDGATE;
}

static void warm_python_show(struct isolation *isolation, const struct policy *policy,
                             struct arena *arena)
{
    const PbLanguage *python = languages_find(policy, "python");
    struct error error;
    struct run run;

    if (python == NULL || isolation->backend->try_warm == NULL ||
        toolchain_locate(language_program(python), &(struct string_list){0}, arena) == NULL)
        return;
    if (!python->warm) {
        finding("note", "warm start", "off, since the configuration gives Python 'warm: false'");
        return;
    }

    const char *reason = run_prepare(&run, python, NULL, arena, &error) < 0
                             ? error.message
                             : isolation->backend->try_warm(isolation, &run, arena);
    finding(reason == NULL ? "ok" : "WARN", "warm start",
            reason == NULL ? "the system's Python can be restored from a snapshot" : reason);
    if (reason != NULL)
        finding("", "", "Python jobs start cold, which is several times slower.");
}

/* If the configuration is wrong, the built-in policy is used, so that the host can still be
 * checked. */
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

static int isolation_open(const struct isolation_backend *backend, struct event_base *loop,
                          struct isolation **ret_isolation, struct error *error)
{
    struct isolation_settings settings = {loop, 1, 1, .on_broken = event_ignore,
                                          .on_warning = event_ignore};

    return backend->open(&settings, ret_isolation, error);
}

static void gvisor_users_show(struct event_base *loop, struct isolation *gvisor,
                              struct arena *arena)
{
    struct error error;
    const PbResult *result = script_run(loop, gvisor, SHARED_PROC_SCRIPT, arena, &error);

    if (result == NULL || !text_equal(result->verdict, VERDICT_OK))
        return;
    finding("note", "users", "this runsc cannot keep an image's users apart, so 'su' is refused");
    finding("", "",
            "Install a runsc from December 2025 or later, or give a profile 'shared_proc'.");
}

/* A host without gVisor is sound. One whose workers would offer a gVisor that fails is not. */
static int gvisor_examine(struct event_base *loop, struct isolation *base, struct arena *arena)
{
    struct isolation *gvisor = NULL;
    struct error error;

    if (gvisor_backend.open(&(struct isolation_settings){.base = base}, &gvisor, &error) < 0) {
        finding("note", "gvisor", error.message);
        finding("", "", error.resolution);
        return EXIT_SUCCESS;
    }
    gvisor->backend->describe(gvisor, finding);

    int exit_code = trial_run(loop, gvisor, "gvisor", arena);
    if (exit_code == EXIT_SUCCESS)
        gvisor_users_show(loop, gvisor, arena);
    gvisor->backend->close(gvisor);
    return exit_code;
}

int doctor_examine(const struct isolation_backend *backend, const char *config_path)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO(loop_free) struct event_base *loop = loop_new();
    struct isolation *isolation = NULL;
    struct utsname system;
    struct error error;

    uname(&system);
    finding("", "host",
            arena_format(arena, "Linux %s, %u cores, as %s", system.release, program_core_count(),
                         geteuid() == 0 ? "root" : "an ordinary user"));
    if (isolation_open(backend, loop, &isolation, &error) < 0)
        return failure_show("isolation", &error);
    if (backend->describe != NULL)
        backend->describe(isolation, finding);

    AUTO(policy_free) struct policy *policy = policy_obtain(config_path);
    if (policy != NULL) {
        languages_show(policy, arena);
        warm_python_show(isolation, policy, arena);
    }

    int exit_code = trial_run(loop, isolation, "test job", arena);
    if (exit_code == EXIT_SUCCESS)
        exit_code = gvisor_examine(loop, isolation, arena);
    backend->close(isolation);
    return exit_code;
}

int doctor_probe(const struct isolation_backend *backend)
{
    AUTO(loop_free) struct event_base *loop = loop_new();
    struct isolation *isolation = NULL;
    struct error error;

    if (isolation_open(backend, loop, &isolation, &error) < 0)
        return EXIT_SANDGATE;

    bool enforces_limits = isolation->features.enforces_limits;
    backend->close(isolation);
    return enforces_limits ? EXIT_SUCCESS : EXIT_FAILURE;
}
