#include "workers/plan.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/language.h"

#define SANDBOX_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* Linux's bound on one argument, with its NUL. */
#define ARGUMENT_BYTES_MAX (128 * KIB)
#define LONG_SHELL_NAME ".sandgate-shell"
/* With no `cpus`, pools may take this share of the task limit, so that several fit in it. */
#define TASKS_FOR_EACH_THREAD 4

static const struct variable {
    const char *name;
    const char *value; /* NULL for the number of threads that the job should use. */
} default_variables[] = {
    {"PATH", SANDBOX_PATH}, {"LANG", "C.UTF-8"},      {"PYTHONUNBUFFERED", "1"},
    {"OMP_NUM_THREADS"},    {"OPENBLAS_NUM_THREADS"}, {"MKL_NUM_THREADS"},
    {"RAYON_NUM_THREADS"},  {"GOMAXPROCS"},           {"PYTHON_CPU_COUNT"},
};

char *plan_locate(const char *program, struct arena *arena)
{
    char *folders = arena_string(arena, SANDBOX_PATH);
    char *folder;

    while ((folder = strsep(&folders, ":")) != NULL) {
        char *path = arena_format(arena, "%s/%s", folder, program);
        AUTO_FREE char *real = access(path, X_OK) == 0 ? realpath(path, NULL) : NULL;

        /* A link that leads out of the runtime folders leads nowhere in a sandbox. */
        if (real != NULL && (text_starts_with(real, "/usr/") || text_starts_with(real, "/bin/")))
            return path;
    }
    return NULL;
}

static uint32_t thread_count(const PbLimits *limits, uint32_t cores)
{
    uint32_t whole = (uint32_t)limits->cpus;
    uint32_t wanted =
        limits->cpus > 0 ? whole + (whole < limits->cpus) : limits->tasks / TASKS_FOR_EACH_THREAD;

    return MAX(1, MIN(wanted, cores));
}

static bool job_sets_variable(const PbJob *job, const char *name)
{
    for (size_t i = 0; i < job->n_env; i++)
        if (text_equal(job->env[i]->key, name))
            return true;
    return false;
}

static void variable_add(struct arena *arena, PbPlan *plan, const char *name, const char *value)
{
    ARENA_APPEND(arena, plan->environment, plan->n_environment,
                 arena_format(arena, "%s=%s", name, value));
}

static void environment_add(struct arena *arena, PbPlan *plan, const PbJob *job, uint32_t threads)
{
    const char *count = arena_format(arena, "%u", threads);

    if (!job_sets_variable(job, "HOME"))
        variable_add(arena, plan, "HOME", plan->home);

    for (size_t i = 0; i < COUNT_OF(default_variables); i++) {
        const struct variable *variable = &default_variables[i];
        if (!job_sets_variable(job, variable->name))
            variable_add(arena, plan, variable->name,
                         variable->value != NULL ? variable->value : count);
    }
    for (size_t i = 0; i < job->n_env; i++)
        variable_add(arena, plan, job->env[i]->key, job->env[i]->value);
}

static void argument_add(struct arena *arena, PbPlan *plan, const char *argument)
{
    ARENA_APPEND(arena, plan->argv, plan->n_argv, (char *)argument);
}

/* Puts text in a file in the home, and that file's path next on the command line. */
static void script_add(struct arena *arena, PbPlan *plan, const char *name, char *text)
{
    PbFile *file = pb_file_new(arena);

    file->path = arena_format(arena, "%s/%s", plan->home, name);
    file->content = text;
    ARENA_APPEND(arena, plan->files, plan->n_files, file);
    argument_add(arena, plan, file->path);
}

static void shell_add(struct arena *arena, PbPlan *plan, const PbJob *job)
{
    argument_add(arena, plan, access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh");
    if (strlen(job->shell) >= ARGUMENT_BYTES_MAX) {
        script_add(arena, plan, LONG_SHELL_NAME, job->shell);
        return;
    }
    argument_add(arena, plan, "-c");
    argument_add(arena, plan, "--");
    argument_add(arena, plan, job->shell);
}

static bool job_sends_file_named(const PbJob *job, const char *name)
{
    for (size_t i = 0; i < job->n_files; i++) {
        const char *path = job->files[i]->path;
        if (text_starts_with(path, SANDBOX_HOME "/"))
            path += strlen(SANDBOX_HOME "/");
        while (text_starts_with(path, "./"))
            path += strlen("./");
        if (text_equal(path, name))
            return true;
    }
    return false;
}

static int code_add(struct arena *arena, PbPlan *plan, const PbJob *job, struct error *error)
{
    const struct language *language = NULL;
    int status = language_find(job->language, &language, error);
    if (status < 0)
        return status;

    const char *interpreter = plan_locate(language->interpreter, arena);
    if (interpreter == NULL)
        return error_set(error, ERROR_LANGUAGE_MISSING, language->name, language->package);

    const char *name = language->source_name;
    if (job_sends_file_named(job, name))
        name = arena_format(arena, "sandgate_%s", name);
    argument_add(arena, plan, interpreter);
    script_add(arena, plan, name, job->code);
    for (size_t i = 0; i < job->n_args; i++)
        argument_add(arena, plan, job->args[i]);
    return 0;
}

int plan_make(struct arena *arena, const PbJob *job, const struct plan_setting *setting,
              PbPlan **ret_plan, struct error *error)
{
    PbPlan *plan = pb_plan_new(arena);

    plan->cwd = text_is_empty(job->cwd) ? "." : job->cwd;
    plan->home = (char *)setting->home;
    plan->fetch = job->fetch;
    plan->n_fetch = job->n_fetch;
    for (size_t i = 0; i < job->n_files; i++)
        ARENA_APPEND(arena, plan->files, plan->n_files, job->files[i]);
    environment_add(arena, plan, job, thread_count(setting->limits, setting->cores));

    if (job->n_argv > 0) {
        plan->argv = job->argv;
        plan->n_argv = job->n_argv;
    } else if (text_is_empty(job->language)) {
        shell_add(arena, plan, job);
    } else if (code_add(arena, plan, job, error) < 0) {
        return -EINVAL;
    }
    *ret_plan = plan;
    return 0;
}

int plan_write(const PbPlan *plan, int *ret_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int fd = memfd_create("plan", MFD_CLOEXEC);
    Bytes packed = message_pack(arena, plan);
    int status = fd < 0 ? errno_status(fd) : fd_write_all(fd, packed.data, packed.len);

    if (status == 0)
        *ret_fd = TAKE_FD(fd);
    return status;
}

struct job_limits plan_limits(const PbLimits *limits)
{
    return (struct job_limits){
        .wall_us = (int64_t)limits->wall_ms * 1000,
        .cpu_us = (int64_t)limits->cpu_ms * 1000,
        .memory_bytes = limits->memory_mib * MIB,
        .stack_bytes = limits->stack_mib * MIB,
        .disk_bytes = limits->disk_mib * MIB,
        .tasks = limits->tasks,
        .cpus = limits->cpus,
    };
}
