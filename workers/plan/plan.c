#include "workers/plan/plan.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/codec/digest.h"
#include "proto/model/job.h"
#include "proto/model/language.h"
#include "workers/plan/command.h"
#include "workers/plan/toolchain.h"
#include "workers/profile/resolved_profile.h"

/* If the job has no `cpus` limit, a thread pool may use a quarter of its task limit, so that
 * several pools fit. */
#define TASKS_FOR_EACH_THREAD 4

static const char *const thread_variables[] = {
    "OMP_NUM_THREADS",   "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS", "GOMAXPROCS",           "PYTHON_CPU_COUNT",
};

uint32_t plan_thread_count(const struct plan_setting *setting)
{
    const PbLimits *limits = setting->limits;
    uint32_t whole = (uint32_t)limits->cpus;
    uint32_t wanted =
        limits->cpus > 0 ? whole + (whole < limits->cpus) : limits->tasks / TASKS_FOR_EACH_THREAD;

    return MAX(1, MIN(wanted, setting->cores));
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

static const char *usual_path_of(const PbLocalImage *image)
{
    for (size_t i = 0; image != NULL && i < image->n_env; i++)
        if (text_starts_with(image->env[i], "PATH="))
            return image->env[i] + strlen("PATH=");
    return SANDBOX_PATH;
}

static char *path_variable(const struct resolved_profile *resolved, struct arena *arena)
{
    const char *usual = usual_path_of(resolved->image);
    struct string_list folders = {0};

    for (size_t i = 0; i < resolved->folders.count; i++)
        if (strstr(arena_format(arena, ":%s:", usual),
                   arena_format(arena, ":%s:", resolved->folders.items[i])) == NULL)
            string_list_add(&folders, arena, "%s", resolved->folders.items[i]);
    string_list_add(&folders, arena, "%s", usual);
    return arena_format(arena, "PATH=%s", string_list_join(&folders, ":", arena));
}

static void language_variables_add(struct arena *arena, PbPlan *plan,
                                   const struct plan_setting *setting)
{
    const PbLanguage *language = setting->language;
    const PbCompilerCache *cache = language->cache;

    for (size_t i = 0; i < language->n_env; i++)
        variable_default(
            arena, plan,
            arena_format(arena, "%s=%s", language->env[i]->key, language->env[i]->value));
    for (size_t i = 0; setting->cache != NULL && i < cache->n_env; i++)
        variable_default(arena, plan,
                         arena_format(arena, "%s=%s", cache->env[i]->key, cache->env[i]->value));
}

/* Unbuffered output arrives at once, and survives a timeout, but makes printing several times
 * slower. A case's output is judged only when it is whole, unless an interactor is reading it. */
static bool output_is_watched(const PbJob *job)
{
    return job->n_cases == 0 || job->interactor != NULL;
}

/* When a variable is set twice, the order of priority is: the profile's secrets, the request, the
 * language, the image, and our defaults. */
static void environment_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                            const struct plan_setting *setting)
{
    const struct string_list *secrets = &setting->resolved.secrets;
    const PbLocalImage *image = setting->resolved.image;
    uint32_t threads = plan_thread_count(setting);

    for (size_t i = 0; i < secrets->count; i++)
        variable_default(arena, plan, secrets->items[i]);
    for (size_t i = 0; i < job->n_env; i++) {
        char *assignment = arena_format(arena, "%s=%s", job->env[i]->key, job->env[i]->value);

        /* A request cannot repeat a name, and may have many, so its variables are compared only
         * with the secrets. */
        if (!variables_have(secrets->items, secrets->count, assignment))
            ARENA_APPEND(arena, plan->environment, plan->n_environment, assignment);
    }

    if (setting->language != NULL)
        language_variables_add(arena, plan, setting);
    variable_default(arena, plan, path_variable(&setting->resolved, arena));
    for (size_t i = 0; image != NULL && i < image->n_env; i++)
        variable_default(arena, plan, image->env[i]);
    /* On an image, these are set inside the sandbox, from the image's own /etc/passwd. */
    if (image == NULL) {
        variable_default(arena, plan, arena_format(arena, "HOME=%s", plan->home));
        variable_default(arena, plan, arena_format(arena, "USER=%s", setting->user_name));
        variable_default(arena, plan, arena_format(arena, "LOGNAME=%s", setting->user_name));
    }
    variable_default(arena, plan, "LANG=C.UTF-8");
    if (output_is_watched(job))
        variable_default(arena, plan, "PYTHONUNBUFFERED=1");
    if (job->tty != NULL)
        variable_default(arena, plan, "TERM=xterm-256color");
    /* In a sandbox of its own, code is in the home, and can import the modules there. This lets
     * code that is in another folder import them too. */
    if (setting->code_folder != NULL && !text_is_empty(job->language) && !job_is_cell(job))
        variable_default(arena, plan, "PYTHONPATH=.");
    for (size_t i = 0; i < COUNT_OF(thread_variables); i++)
        variable_default(arena, plan, arena_format(arena, "%s=%u", thread_variables[i], threads));
    for (size_t i = 0; i < setting->variables.count; i++)
        variable_default(arena, plan, setting->variables.items[i]);
}

/* Each user gets its own file, because it could not replace another's in that folder. */
static void certificates_add(struct arena *arena, PbPlan *plan, const char *certificates)
{
    static const char *const names[] = {"SSL_CERT_FILE",    "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
                                        "GIT_SSL_CAINFO",   "PIP_CERT",       "NODE_EXTRA_CA_CERTS",
                                        "npm_config_cafile"};
    PbFile *file = pb_file_new(arena);
    char digest[DIGEST_TEXT_SIZE];

    file->path = arena_format(arena, "/dev/shm/.sandgate-authorities-%.8s.pem",
                              digest_of(bytes_of_text(plan->user), digest));
    file->content = (char *)certificates;
    ARENA_APPEND(arena, plan->files, plan->n_files, file);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        variable_default(arena, plan, arena_format(arena, "%s=%s", names[i], file->path));
    variable_default(arena, plan, "NODE_USE_ENV_PROXY=1");
}

/* Operations that need no process in the sandbox get an empty message, which is never used. */
static PbFileOperation *file_operation_make(const struct plan_setting *setting, struct arena *arena)
{
    static const unsigned cases[OPERATION_UNKNOWN + 1] = {
        [OPERATION_READ_FILE] = PB_FILE_OPERATION_REQUEST_READ_FILE,
        [OPERATION_TAIL] = PB_FILE_OPERATION_REQUEST_TAIL,
        [OPERATION_WRITE_FILE] = PB_FILE_OPERATION_REQUEST_WRITE_FILE,
        [OPERATION_UPLOAD] = PB_FILE_OPERATION_REQUEST_UPLOAD,
        [OPERATION_EDIT_FILE] = PB_FILE_OPERATION_REQUEST_EDIT_FILE,
        [OPERATION_REMOVE_FILE] = PB_FILE_OPERATION_REQUEST_REMOVE_FILE,
        [OPERATION_MAKE_DIR] = PB_FILE_OPERATION_REQUEST_MAKE_DIR,
        [OPERATION_MOVE_FILE] = PB_FILE_OPERATION_REQUEST_MOVE_FILE,
        [OPERATION_STAT_FILE] = PB_FILE_OPERATION_REQUEST_STAT_FILE,
        [OPERATION_MEASURE] = PB_FILE_OPERATION_REQUEST_MEASURE,
        [OPERATION_LIST_DIR] = PB_FILE_OPERATION_REQUEST_LIST_DIR,
        [OPERATION_GLOB] = PB_FILE_OPERATION_REQUEST_GLOB,
        [OPERATION_GREP] = PB_FILE_OPERATION_REQUEST_GREP,
        [OPERATION_WATCH_DIR] = PB_FILE_OPERATION_REQUEST_WATCH_DIR,
        [OPERATION_CONNECT] = PB_FILE_OPERATION_REQUEST_CONNECT,
    };
    PbFileOperation *operation = pb_file_operation_new(arena);

    /* The members of a oneof share one pointer. */
    operation->request_case = cases[setting->operation];
    operation->read_file = (void *)setting->operation_request;
    return operation;
}

static bool operation_is_privileged(const void *request)
{
    const protobuf_c_boolean *privileged =
        request != NULL ? message_member(request, "privileged") : NULL;

    return privileged != NULL && *privileged;
}

/* On an image, a job starts in the image's own folder, and its code is kept apart from that. If
 * the image names no folder, its own command starts at the root, as in Docker. */
static struct plan_setting setting_for_image(struct plan_setting setting, const PbJob *job)
{
    const PbLocalImage *image = setting.resolved.image;

    if (image != NULL && setting.code_folder == NULL)
        setting.code_folder = SANDBOX_HOME;
    if (image != NULL && !text_is_empty(image->cwd))
        setting.home = image->cwd;
    else if (image != NULL && job->image_command)
        setting.home = "/";
    return setting;
}

static bool setting_has_login(const struct plan_setting *setting)
{
    return setting->resolved.layout != NULL && !text_is_empty(setting->resolved.layout->login);
}

static struct plan_setting setting_for_login(struct plan_setting setting, struct arena *arena)
{
    if (setting_has_login(&setting)) {
        setting.user_name = setting.resolved.layout->login;
        setting.home = path_join(SANDBOX_HOMES_PATH, setting.user_name, arena);
    }
    return setting;
}

static int user_choose(PbPlan *plan, const PbJob *job, const struct plan_setting *setting,
                       struct arena *arena, struct error *error)
{
    const PbLocalImage *image = setting->resolved.image;
    const PbImageProcess *process = image != NULL ? image->process : NULL;
    bool wants_own = job->image_user || (!text_is_empty(job->login) && text_is_empty(job->user));

    if ((job->image_user || job->image_command) && process == NULL)
        return error_set(error, ERROR_IMAGE_LACKS_PROCESS,
                         image != NULL ? image->reference : job->image);
    plan->user = setting_has_login(setting) && text_equal(job->user, job->login) ? "" : job->user;
    if (wants_own && process != NULL && !text_equal(process->user, "root"))
        plan->user = arena_string(arena, process->user);
    return 0;
}

static void paths_add(struct arena *arena, PbPlan *plan, const PbJob *job)
{
    if (!text_is_empty(job->cwd))
        plan->cwd = job->cwd;
    for (size_t i = 0; i < job_fetch_count(job); i++)
        ARENA_APPEND(arena, plan->fetch, plan->n_fetch, job_fetch_path(job, i, arena));
    for (size_t i = 0; i < job->n_files; i++)
        ARENA_APPEND(arena, plan->files, plan->n_files, job->files[i]);
}

int plan_make(struct arena *arena, const PbJob *job, const struct plan_setting *given,
              PbPlan **ret_plan, struct error *error)
{
    const struct plan_setting adjusted = setting_for_login(setting_for_image(*given, job), arena);
    const struct plan_setting *setting = &adjusted;
    PbPlan *plan = pb_plan_new(arena);

    plan->cwd = ".";
    plan->home = (char *)setting->home;
    plan->fallback_home = setting->resolved.image != NULL ? SANDBOX_HOME : "";
    if (user_choose(plan, job, setting, arena, error) < 0)
        return -EINVAL;
    if (!setting->starts_kernel)
        paths_add(arena, plan, job);
    else if (!text_is_empty(job->kernel_cwd))
        plan->cwd = job->kernel_cwd;
    plan->replaces_files = setting->code_folder != NULL;
    *ret_plan = plan;
    if (setting->operation != OPERATION_NONE) {
        plan->operation = file_operation_make(setting, arena);
        plan->keeps_file_rights = operation_is_privileged(setting->operation_request);
        plan->starts_at_users_home =
            plan->keeps_file_rights && !text_is_empty(job->user) && !text_is_empty(plan->user);
        return 0;
    }

    environment_add(arena, plan, job, setting);
    if (setting->certificates != NULL)
        certificates_add(arena, plan, setting->certificates);
    return command_add(arena, plan, job, setting, error);
}
