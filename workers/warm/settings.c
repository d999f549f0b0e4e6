#include "workers/warm/settings.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/model/job.h"
#include "proto/model/result.h"
#include "workers/isolation/hidden_files.h"
#include "workers/warm/imports.h"

/* The limits of the run that takes a snapshot, where they are not the job's own. */
#define CAPTURE_WALL_MS 30000
#define CAPTURE_DISK_MIB 16

#define LATE_VARIABLES_MAX 64
#define ZIP_SIGNATURE "PK\5\6"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* A job with one of these variables starts cold. Each makes Python report on its own start or end,
 * or draw a new hash seed, or keep its bytecode elsewhere, or else it would replace one of ours. */
static const char *const cold_variables[] = {
    "LD_AUDIT=*",
    "LD_PRELOAD=*",
    "LD_DEBUG=*",
    "GLIBC_TUNABLES=*",
    "PYTHONDEVMODE=*",
    "PYTHONHASHSEED=r*",
    "PYTHONINSPECT=*",
    "PYTHONMALLOC*",
    "PYTHON*PERF*",
    "PYTHONPROFILE*",
    "PYTHONPYCACHEPREFIX=*",
    "PYTHONTRACEMALLOC*",
    "PYTHONVERBOSE=*",
    NULL,
};

/* These are never late variables (see library/format.h). Python, the C library and thread pools
 * read them in ways that the capture library cannot see. */
static const char *const early_variables[] = {
    "*PYTHON*", "__PYVENV*", "LD_*",    "MALLOC_*",  "LANG*", "LC_*",  "TZ*", "*PATH",
    "HOME",     "USER",      "LOGNAME", "*_THREADS", "*MP_*", "MKL_*", NULL,
};

/* A job with a shared library starts cold. The dynamic loader might have chosen that file, and the
 * capture library cannot see where the loader looks. */
static const char *const library_paths[] = {"*.so", "*.so.*", NULL};

static bool patterns_match(const char *const *patterns, const char *text)
{
    for (; *patterns != NULL; patterns++)
        if (fnmatch(*patterns, text, 0) == 0)
            return true;
    return false;
}

static bool program_is_python(const PbPlan *plan)
{
    return text_starts_with(basename(plan->argv[0]), "python");
}

static bool command_can_start_warm(const struct run *run)
{
    const PbLanguage *language = run->assignment->language;
    const PbPlan *plan = run->plan;

    if (language == NULL || language->warm_setting_case == 0 || !language->warm ||
        language->n_compile > 0 || run->job->probe || run->is_inline || run->has_terminal ||
        plan->n_argv < 2 + run->job->n_args || (program_is_python(plan) && plan->argv[1][0] == '-'))
        return false;
    for (size_t i = 0; i < plan->n_environment; i++)
        if (patterns_match(cold_variables, plan->environment[i]))
            return false;
    return true;
}

/* Python would run a file that is an archive as one. It also notes whether its output can seek. */
static bool data_can_start_warm(const struct run *run)
{
    Bytes code = job_code(run->job);

    return (code.len == 0 || !memmem(code.data, code.len, ZIP_SIGNATURE, strlen(ZIP_SIGNATURE))) &&
           lseek(run->fds[RUN_STDOUT], 0, SEEK_CUR) < 0 &&
           lseek(run->fds[RUN_STDERR], 0, SEEK_CUR) < 0;
}

/* Imports are done once for many jobs, so they must not be able to affect anything outside. */
static bool run_reaches_outside(const struct run *run)
{
    for (size_t i = 0; run->layout != NULL && i < run->layout->n_roots; i++)
        if (run->layout->roots[i]->may_write)
            return true;
    return run->ports[0] != 0;
}

/* The restored interpreter looks for the job's files only in these folders, and a link could lead
 * out of them. On an image, a file could also take the place of the program. */
static bool file_can_start_warm(const PbFile *file, const char *path, const PbPlan *plan)
{
    return !path_climbs(path) && !file_is_kind(file, FILE_KIND_LINK) &&
           !patterns_match(library_paths, path) &&
           !text_equal(basename(path), basename(plan->argv[0])) &&
           (path_is_within(path, plan->home) || path_is_within(path, SANDBOX_HOME) ||
            path_is_within(path, "/tmp"));
}

/* Sorts a job's files by how they bear on its snapshot. */
struct survey {
    struct string_list own_names; /* The names under which the job could import them. */
    bool has_dot_files; /* A program that a module runs might read its settings from one. */
    const char *runner; /* The module that runs hidden tests, or their solution. */
    Bytes code;         /* What the job runs, apart from that runner. */
};

static void own_names_add(struct survey *survey, const char *path, struct arena *arena)
{
    for (const char *part = path; (part = strchr(part, '/')) != NULL;) {
        part++;
        string_list_add(&survey->own_names, arena, "%.*s", (int)strcspn(part, "./"), part);
    }
}

static bool files_survey(const struct run *run, struct survey *survey, struct arena *arena)
{
    for (size_t i = 0; i < run->job->n_files; i++) {
        const char *path =
            path_absolute(file_path(run->job->files[i], arena), run->plan->home, arena);

        if (!file_can_start_warm(run->job->files[i], path, run->plan) ||
            !text_equal(run->plan->cwd, "."))
            return false;
        survey->has_dot_files |= strstr(path, "/.") != NULL;
        own_names_add(survey, path, arena);
    }
    return true;
}

/* The runners of hidden tests and their modules are the same in every job, so they are loaded
 * before the snapshot is taken. */
static void runner_adopt(const PbJob *job, struct survey *survey, PbPlan *plan, struct arena *arena)
{
    bool runs_tests = text_equal(job->code, HIDDEN_START(HIDDEN_TESTS_RUNNER));

    if (!runs_tests && !text_equal(job->code, HIDDEN_START(HIDDEN_SOLUTION_RUNNER)))
        return;
    survey->runner = runs_tests ? HIDDEN_TESTS_RUNNER : HIDDEN_SOLUTION_RUNNER;
    string_list_add(&survey->own_names, arena, HIDDEN_SOLUTION_MODULE);
    for (size_t i = 0; i < job->n_files; i++) {
        PbFile *file = job->files[i];
        const char *name = file->path;

        if (text_starts_with(name, SANDBOX_HOME "/"))
            name += strlen(SANDBOX_HOME "/");
        if (text_equal(name, runs_tests ? HIDDEN_TESTS_FILE : HIDDEN_SOLUTION_FILE))
            survey->code = file->content_bytes;
        else if (text_starts_with(name, HIDDEN_MODULE_PREFIX) && !file->chunked)
            ARENA_APPEND(arena, plan->files, plan->n_files, file);
    }
}

/* The plan that takes a snapshot has none of the job's data. Its code's file is empty. */
static PbPlan *plan_strip(const struct run *run, struct arena *arena)
{
    PbPlan *plan = arena_copy(arena, run->plan, sizeof(*plan));
    PbFile *source = pb_file_new(arena);

    source->path = run->plan->files[run->job->n_files]->path;
    plan->n_argv -= run->job->n_args;
    plan->files = NULL;
    plan->n_files = plan->n_fetch = 0;
    ARENA_APPEND(arena, plan->files, plan->n_files, source);
    return plan;
}

static PbLimits *limits_of(const struct run *run, struct arena *arena)
{
    PbLimits *limits = arena_copy(arena, run->limits, sizeof(*limits));

    limits->wall_ms = CAPTURE_WALL_MS;
    limits->disk_mib = CAPTURE_DISK_MIB;
    limits->cpu_ms = limits->output_kib = 0;
    return limits;
}

PbWarmSettings *warm_settings_of(const struct run *run, struct string_list *ret_imports,
                                 struct arena *arena)
{
    const PbLanguage *language = run->assignment->language;
    struct survey survey = {.code = job_code(run->job)};

    if (!command_can_start_warm(run) || !data_can_start_warm(run) || run_reaches_outside(run) ||
        !files_survey(run, &survey, arena))
        return NULL;

    PbWarmSettings *settings = pb_warm_settings_new(arena);
    struct string_list preload =
        string_list_copy(&(struct string_list){language->preload, language->n_preload}, arena);

    settings->owner = run->assignment->owner;
    settings->plan = plan_strip(run, arena);
    settings->layout = (PbLayout *)run->layout;
    settings->limits = limits_of(run, arena);
    settings->has_piped_input = lseek(run->fds[RUN_STDIN], 0, SEEK_CUR) < 0;
    runner_adopt(run->job, &survey, settings->plan, arena);
    if (survey.runner != NULL)
        string_list_add(&preload, arena, "%s", survey.runner);
    settings->preload = string_list_join(&preload, " ", arena);

    /* Another program, such as pytest, runs before the job's code. A module may read arguments. */
    bool code_runs_first = program_is_python(run->plan) && run->plan->n_argv == 2 &&
                           text_equal(run->plan->argv[1], settings->plan->files[0]->path) &&
                           language->n_files == 0;
    *ret_imports = code_runs_first && !survey.has_dot_files
                       ? imports_find(survey.code, &survey.own_names, arena)
                       : (struct string_list){0};
    return settings;
}

static bool variable_can_be_late(const PbJob *job, const char *name)
{
    if (name[strspn(name, NAME_CHARACTERS)] != '\0' || patterns_match(early_variables, name))
        return false;
    for (size_t i = 0; i < job->n_env; i++)
        if (text_equal(job->env[i]->key, name))
            return true;
    return false;
}

PbWarmSettings *warm_settings_without_variables(const PbWarmSettings *settings, const PbJob *job,
                                                struct arena *arena)
{
    if (job->n_env == 0 || job->n_env > LATE_VARIABLES_MAX)
        return NULL;

    PbWarmSettings *copy = arena_copy(arena, settings, sizeof(*copy));
    PbPlan *plan = copy->plan = arena_copy(arena, settings->plan, sizeof(*plan));
    struct string_list names = {0};

    plan->environment = NULL;
    plan->n_environment = 0;
    for (size_t i = 0; i < settings->plan->n_environment; i++) {
        char *variable = settings->plan->environment[i];
        const char *name = arena_format(arena, "%.*s", (int)strcspn(variable, "="), variable);

        if (variable_can_be_late(job, name))
            string_list_add(&names, arena, "%s", name);
        else
            ARENA_APPEND(arena, plan->environment, plan->n_environment, variable);
    }
    copy->late_variables = string_list_join(&names, " ", arena);
    return names.count > 0 ? copy : NULL;
}
