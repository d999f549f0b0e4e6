#include "workers/command.h"

#include "base/path.h"
#include "base/text.h"
#include "proto/language.h"
#include "proto/result.h"
#include "workers/inline/inline.h"

/* Linux's bound on one argument, with its NUL. */
#define ARGUMENT_BYTES_MAX (128 * KIB)
#define LONG_SHELL_NAME ".sandgate-shell"
#define BUILD_NAME "/.sandgate-build"

struct drafting {
    struct arena *arena;
    PbPlan *plan;
    const PbJob *job;
    const struct plan_setting *setting;
    const char *folder; /* For code. */
    char *source;
    char *build;
};

static void argument_add(struct drafting *drafting, const char *argument)
{
    ARENA_APPEND(drafting->arena, drafting->plan->argv, drafting->plan->n_argv, (char *)argument);
}

static void arguments_add(struct drafting *drafting, char *const *arguments, size_t count)
{
    for (size_t i = 0; i < count; i++)
        argument_add(drafting, arguments[i]);
}

static PbFile *file_add(struct drafting *drafting, char *path)
{
    PbFile *file = pb_file_new(drafting->arena);

    file->path = path;
    ARENA_APPEND(drafting->arena, drafting->plan->files, drafting->plan->n_files, file);
    return file;
}

static void shell_add(struct drafting *drafting)
{
    char *text = drafting->job->shell;

    argument_add(drafting, "/bin/bash");
    drafting->plan->fallback_path = "/bin/sh";
    if (strlen(text) < ARGUMENT_BYTES_MAX) {
        arguments_add(drafting, (char *[]){"-c", "--", text}, 3);
        return;
    }

    char *path = path_join(drafting->folder, LONG_SHELL_NAME, drafting->arena);
    file_add(drafting, path)->content = text;
    argument_add(drafting, path);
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

static char *word_expand(const struct drafting *drafting, char *word)
{
    const PbLimits *limits = drafting->setting->limits;
    struct arena *arena = drafting->arena;
    const char *const pairs[][2] = {
        {"{source}", drafting->source},
        {"{build}", drafting->build},
        {"{threads}", arena_format(arena, "%u", plan_thread_count(drafting->setting))},
        {"{memory_mib}", arena_format(arena, "%u", limits->memory_mib)},
    };

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        size_t done = 0;

        for (const char *at; (at = strstr(word + done, pairs[i][0])) != NULL;) {
            done = (size_t)(at - word) + strlen(pairs[i][1]);
            word = arena_format(arena, "%.*s%s%s", (int)(at - word), word, pairs[i][1],
                                at + strlen(pairs[i][0]));
        }
    }
    return word;
}

/* The pin is on the program that a job starts with. What a compiler has made runs as its child
 * would. */
static int program_add(struct drafting *drafting, char *name, struct error *error)
{
    const struct plan_setting *setting = drafting->setting;
    const PbLanguage *language = setting->language;
    const char *path = word_expand(drafting, name);

    /* An image's programs are looked for inside it. */
    if (setting->resolved.image != NULL) {
        argument_add(drafting, path);
        return 0;
    }

    if (setting->resolved.entry != NULL && setting->built == NULL)
        path = setting->resolved.entry->logical;
    else if (strchr(path, '/') == NULL)
        path = plan_locate(path, &setting->resolved.folders, drafting->arena);
    else if (text_equal(path, name) && access(path, X_OK) < 0)
        path = NULL;

    if (path == NULL)
        return error_set(error, ERROR_LANGUAGE_MISSING, language->name,
                         text_is_empty(language->package) ? name : language->package);
    argument_add(drafting, path);
    return 0;
}

static void built_add(struct drafting *drafting)
{
    const PbManifest *built = drafting->setting->built;

    /* The first is the folder itself, as the compiler's sandbox named it. */
    for (size_t i = 0; i < built->n_files; i++) {
        PbFile *file = arena_copy(drafting->arena, built->files[i], sizeof(*file));

        const char *name = file_path(file, drafting->arena) + strlen(built->files[0]->path);

        file_set_path(file, arena_format(drafting->arena, "%s%s", drafting->build, name),
                      drafting->arena);
        ARENA_APPEND(drafting->arena, drafting->plan->built, drafting->plan->n_built, file);
    }
}

static int probe_add(struct drafting *drafting, struct error *error)
{
    const PbLanguage *language = drafting->setting->language;

    arguments_add(drafting,
                  (char *[]){"/bin/sh", "-c", "command -v \"$0\" && exec \"$0\" \"$@\" 2>&1"}, 3);
    if (program_add(drafting, (char *)language_program(language), error) < 0)
        return -EINVAL;
    arguments_add(drafting, language->version, language->n_version);
    if (language->n_version == 0)
        argument_add(drafting, "--version");
    return 0;
}

static int code_add(struct drafting *drafting, struct error *error)
{
    const struct plan_setting *setting = drafting->setting;
    const PbLanguage *language = setting->language;
    const char *inline_mode = language_inline_mode(drafting->job->language);
    char *const *words = setting->compiles ? language->compile : language->run;
    size_t count = setting->compiles ? language->n_compile : language->n_run;

    if (program_add(drafting, words[0], error) < 0)
        return -EINVAL;
    if (inline_mode != NULL)
        arguments_add(
            drafting,
            (char *[]){"-ISuc", (char *)inline_runner, (char *)inline_mode, drafting->source}, 4);
    for (size_t i = 1; inline_mode == NULL && i < count; i++)
        argument_add(drafting, word_expand(drafting, words[i]));

    file_add(drafting, drafting->source)->content = drafting->job->code;
    if (setting->built != NULL)
        built_add(drafting);
    if (setting->compiles) {
        file_add(drafting, drafting->build)->kind = FILE_KIND_FOLDER;
        drafting->plan->fetch =
            arena_copy(drafting->arena, (void *)&drafting->build, sizeof(drafting->build));
        drafting->plan->n_fetch = 1;
    } else {
        arguments_add(drafting, drafting->job->args, drafting->job->n_args);
    }
    return 0;
}

int command_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                const struct plan_setting *setting, struct error *error)
{
    struct drafting drafting = {arena, plan, job, setting,
                                setting->code_folder != NULL ? setting->code_folder : plan->home};

    if (setting->language != NULL) {
        const char *name = setting->language->source;

        drafting.source = arena_format(arena, "%s/%s%s", drafting.folder,
                                       job_sends_file_named(job, name) ? "sandgate_" : "", name);
        drafting.build = arena_format(arena, "%s" BUILD_NAME, drafting.folder);
        if (job->probe)
            return probe_add(&drafting, error);
        if (code_add(&drafting, error) < 0)
            return -EINVAL;
    } else if (job->n_argv > 0) {
        arguments_add(&drafting, job->argv, job->n_argv);
    } else {
        shell_add(&drafting);
    }

    if (setting->resolved.entry != NULL && setting->built == NULL) {
        plan->argv[0] = setting->resolved.entry->logical;
        plan->pinned_path = setting->resolved.entry->canonical;
        plan->fallback_path = "";
    }
    return 0;
}
