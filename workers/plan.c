#include "workers/plan.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/language.h"
#include "workers/inline/inline.h"
#include "workers/profile/outfit.h"

#define SANDBOX_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* Linux's bound on one argument, with its NUL. */
#define ARGUMENT_BYTES_MAX (128 * KIB)
#define LONG_SHELL_NAME ".sandgate-shell"
/* With no `cpus`, pools may take this share of the task limit, so that several fit in it. */
#define TASKS_FOR_EACH_THREAD 4

static const char *const thread_variables[] = {
    "OMP_NUM_THREADS",   "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS", "GOMAXPROCS",           "PYTHON_CPU_COUNT",
};

char *plan_locate(const char *program, const struct words *first_folders, struct arena *arena)
{
    char *folders = arena_string(arena, SANDBOX_PATH);
    char *folder;

    for (size_t i = 0; i < first_folders->count; i++) {
        char *path = path_join(first_folders->items[i], program, arena);

        if (access(path, X_OK) == 0)
            return path;
    }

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

/* All of these are NAME=VALUE. */
static bool variables_have(char *const *variables, size_t count, const char *assignment)
{
    size_t length = strcspn(assignment, "=") + 1;

    for (size_t i = 0; i < count; i++)
        if (strncmp(variables[i], assignment, length) == 0)
            return true;
    return false;
}

static void variable_default(struct arena *arena, PbPlan *plan, char *assignment)
{
    if (!variables_have(plan->environment, plan->n_environment, assignment))
        ARENA_APPEND(arena, plan->environment, plan->n_environment, assignment);
}

static char *path_variable(const struct words *first_folders, struct arena *arena)
{
    struct words folders = {0};

    for (size_t i = 0; i < first_folders->count; i++)
        if (strstr(":" SANDBOX_PATH ":", arena_format(arena, ":%s:", first_folders->items[i])) ==
            NULL)
            words_add(&folders, arena, "%s", first_folders->items[i]);
    words_add(&folders, arena, SANDBOX_PATH);
    return arena_format(arena, "PATH=%s", words_join(&folders, ":", arena));
}

/* A profile's secret wins over the request's variable, and that over ours. */
static void environment_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                            const struct plan_setting *setting)
{
    const struct words *secrets = &setting->outfit.secrets;
    uint32_t threads = thread_count(setting->limits, setting->cores);

    for (size_t i = 0; i < secrets->count; i++)
        variable_default(arena, plan, secrets->items[i]);
    for (size_t i = 0; i < job->n_env; i++) {
        char *assignment = arena_format(arena, "%s=%s", job->env[i]->key, job->env[i]->value);

        /* A request's own names are distinct, and may be many. */
        if (!variables_have(secrets->items, secrets->count, assignment))
            ARENA_APPEND(arena, plan->environment, plan->n_environment, assignment);
    }

    variable_default(arena, plan, path_variable(&setting->outfit.folders, arena));
    variable_default(arena, plan, arena_format(arena, "HOME=%s", plan->home));
    variable_default(arena, plan, "LANG=C.UTF-8");
    variable_default(arena, plan, "PYTHONUNBUFFERED=1");
    if (job->tty != NULL)
        variable_default(arena, plan, "TERM=xterm-256color");
    /* Code finds modules beside it in a sandbox of its own. Here it should find them too. */
    if (setting->code_folder != NULL && !text_is_empty(job->language))
        variable_default(arena, plan, "PYTHONPATH=.");
    for (size_t i = 0; i < COUNT_OF(thread_variables); i++)
        variable_default(arena, plan, arena_format(arena, "%s=%u", thread_variables[i], threads));
    for (size_t i = 0; i < setting->variables.count; i++)
        variable_default(arena, plan, setting->variables.items[i]);
}

static void argument_add(struct arena *arena, PbPlan *plan, const char *argument)
{
    ARENA_APPEND(arena, plan->argv, plan->n_argv, (char *)argument);
}

/* Puts text in a file, and that file's path next on the command line. */
static void script_add(struct arena *arena, PbPlan *plan, const struct plan_setting *setting,
                       const char *name, char *text)
{
    PbFile *file = pb_file_new(arena);

    file->path =
        path_join(setting->code_folder != NULL ? setting->code_folder : plan->home, name, arena);
    file->content = text;
    ARENA_APPEND(arena, plan->files, plan->n_files, file);
    argument_add(arena, plan, file->path);
}

static void shell_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                      const struct plan_setting *setting)
{
    argument_add(arena, plan, access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh");
    if (strlen(job->shell) >= ARGUMENT_BYTES_MAX) {
        script_add(arena, plan, setting, LONG_SHELL_NAME, job->shell);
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

static int code_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                    const struct plan_setting *setting, struct error *error)
{
    const struct outfit *outfit = &setting->outfit;
    const struct language *language = NULL;
    int status = language_find(job->language, &language, error);
    if (status < 0)
        return status;

    const char *interpreter = outfit->entry != NULL
                                  ? outfit->entry->logical
                                  : plan_locate(language->interpreter, &outfit->folders, arena);
    if (interpreter == NULL)
        return error_set(error, ERROR_LANGUAGE_MISSING, language->name, language->package);

    const char *name = language->source_name;
    if (job_sends_file_named(job, name))
        name = arena_format(arena, "sandgate_%s", name);
    argument_add(arena, plan, interpreter);
    if (language->inline_mode != NULL) {
        argument_add(arena, plan, "-ISuc");
        argument_add(arena, plan, inline_runner);
        argument_add(arena, plan, language->inline_mode);
    }
    script_add(arena, plan, setting, name, job->code);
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
    plan->replaces_files = setting->code_folder != NULL;
    *ret_plan = plan;
    if (!text_is_empty(setting->operation)) {
        plan->operation = (char *)setting->operation;
        plan->request = job->stdin_bytes;
        return 0;
    }

    environment_add(arena, plan, job, setting);

    for (size_t i = 0; i < job->n_argv; i++)
        argument_add(arena, plan, job->argv[i]);
    if (!text_is_empty(job->language) && code_add(arena, plan, job, setting, error) < 0)
        return -EINVAL;
    if (plan->n_argv == 0)
        shell_add(arena, plan, job, setting);

    if (setting->outfit.entry != NULL) {
        plan->argv[0] = setting->outfit.entry->logical;
        plan->pinned_path = setting->outfit.entry->canonical;
    }
    return 0;
}

int plan_write(const PbPlan *plan, int *ret_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes packed = message_pack(arena, plan);

    return file_in_memory("plan", packed.data, packed.len, ret_fd);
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
