#include "workers/plan/command.h"

#include <sys/param.h>

#include "base/path.h"
#include "base/text.h"
#include "proto/model/job.h"
#include "proto/model/language.h"
#include "proto/model/result.h"
#include "workers/isolation/view.h"
#include "workers/plan/inline.h"
#include "workers/plan/java.h"

/* This is Linux's limit on one argument, including the final NUL. */
#define ARGUMENT_BYTES_MAX (128 * KIB)
#define LONG_SHELL_NAME ".sandgate-shell"
#define BUILD_NAME "/.sandgate-build"
#define MAIN_CLASS_WORD "{main_class}"
/* Java refuses a larger stack. */
#define STACK_MIB_MAX 1024

struct builder {
    struct arena *arena;
    PbPlan *plan;
    const PbJob *job;
    const struct plan_setting *setting;
    const char *folder; /* The folder that code is written to. */
    Bytes code;
    char *source;
    char *build;
    const char *main_class;
};

static void argument_add(struct builder *builder, const char *argument)
{
    ARENA_APPEND(builder->arena, builder->plan->argv, builder->plan->n_argv, (char *)argument);
}

static void arguments_add(struct builder *builder, char *const *arguments, size_t count)
{
    for (size_t i = 0; i < count; i++)
        argument_add(builder, arguments[i]);
}

static PbFile *file_add(struct builder *builder, char *path)
{
    PbFile *file = pb_file_new(builder->arena);

    file->path = path;
    ARENA_APPEND(builder->arena, builder->plan->files, builder->plan->n_files, file);
    return file;
}

static void shell_add(struct builder *builder)
{
    char *text = builder->job->shell;

    argument_add(builder, "/bin/bash");
    builder->plan->fallback_path = "/bin/sh";
    if (strlen(text) < ARGUMENT_BYTES_MAX) {
        arguments_add(builder, (char *[]){"-c", "--", text}, 3);
        return;
    }

    char *path = path_join(builder->folder, LONG_SHELL_NAME, builder->arena);
    file_add(builder, path)->content = text;
    argument_add(builder, path);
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

static char *word_expand(const struct builder *builder, char *word)
{
    const PbLimits *limits = builder->setting->limits;
    struct arena *arena = builder->arena;
    size_t stack_mib = limits->stack_mib != 0 ? limits->stack_mib : STACK_DEFAULT_BYTES / MIB;
    const char *const pairs[][2] = {
        {"{source}", builder->source},
        {"{build}", builder->build},
        {"{threads}", arena_format(arena, "%u", plan_thread_count(builder->setting))},
        {"{memory_mib}", arena_format(arena, "%u", limits->memory_mib)},
        {"{stack_mib}", arena_format(arena, "%zu", MIN(stack_mib, STACK_MIB_MAX))},
        {MAIN_CLASS_WORD, builder->main_class},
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

/* If the profile pins its programs, the pin applies to the program that the job starts with. A
 * compiled program is not pinned, just as a child of the compiler would not be. */
static int program_add(struct builder *builder, char *name, struct error *error)
{
    const struct plan_setting *setting = builder->setting;
    const PbLanguage *language = setting->language;
    const char *path = word_expand(builder, name);

    /* An image's programs are looked for inside it. */
    if (setting->resolved.image != NULL) {
        argument_add(builder, path);
        return 0;
    }

    if (setting->resolved.entry != NULL && setting->built == NULL)
        path = setting->resolved.entry->logical;
    else if (strchr(path, '/') == NULL)
        path = plan_locate(path, &setting->resolved.folders, builder->arena);
    else if (text_equal(path, name) && access(path, X_OK) < 0)
        path = NULL;

    if (path == NULL)
        return error_set(error, ERROR_LANGUAGE_MISSING, language->name,
                         text_is_empty(language->package) ? name : language->package);
    argument_add(builder, path);
    return 0;
}

static void built_add(struct builder *builder)
{
    const PbManifest *built = builder->setting->built;

    /* The first entry is the build folder itself, under its path in the compiler's sandbox. */
    for (size_t i = 0; i < built->n_files; i++) {
        PbFile *file = arena_copy(builder->arena, built->files[i], sizeof(*file));

        const char *name = file_path(file, builder->arena) + strlen(built->files[0]->path);

        file_set_path(file, arena_format(builder->arena, "%s%s", builder->build, name),
                      builder->arena);
        ARENA_APPEND(builder->arena, builder->plan->built, builder->plan->n_built, file);
    }
}

static int probe_add(struct builder *builder, struct error *error)
{
    const PbLanguage *language = builder->setting->language;

    arguments_add(builder,
                  (char *[]){"/bin/sh", "-c", "command -v \"$0\" && exec \"$0\" \"$@\" 2>&1"}, 3);
    if (program_add(builder, (char *)language_program(language), error) < 0)
        return -EINVAL;
    arguments_add(builder, language->version, language->n_version);
    if (language->n_version == 0)
        argument_add(builder, "--version");
    return 0;
}

/* Returns the code without what an editor on Windows adds. Most languages accept CRLF, but a shell
 * does not. Mixed line ends are left alone, since a carriage return may then be meant. */
static Bytes code_clean(const PbJob *job, const PbLanguage *language, struct arena *arena)
{
    Bytes code = job_code(job);
    size_t mark = text_mark_length(code.data, code.len);

    code = bytes_of(code.data + mark, code.len - mark);
    if (!text_ends_with(language->source, ".sh") || memchr(code.data, '\r', code.len) == NULL)
        return code;

    Bytes clean = {.data = arena_take_raw(arena, code.len)};
    for (size_t i = 0; i < code.len; i++) {
        if (code.data[i] == '\n' && (i == 0 || code.data[i - 1] != '\r'))
            return code;
        clean.len -= code.data[i] == '\n';
        clean.data[clean.len++] = code.data[i];
    }
    return clean;
}

static bool language_needs_main_class(const PbLanguage *language)
{
    for (size_t i = 0; i < language->n_run; i++)
        if (strstr(language->run[i], MAIN_CLASS_WORD) != NULL)
            return true;
    return false;
}

/* Chooses the path of the code's file, and for Java the class to run. */
static void source_name(struct builder *builder)
{
    const PbLanguage *language = builder->setting->language;
    const char *extension = text_or_empty(strrchr(language->source, '.'));
    const char *name = builder->job->code_name;
    struct arena *arena = builder->arena;

    if (language_needs_main_class(language)) {
        struct java_names java = java_names_find(builder->code, arena);

        builder->main_class = java.main_class;
        name = java.public_type != NULL ? java.public_type : name;
    }
    if (text_is_empty(name))
        name = language->source;
    else if (strchr(basename(name), '.') == NULL)
        name = arena_format(arena, "%s%s", name, extension);
    if (job_sends_file_named(builder->job, name))
        name = arena_format(arena, "sandgate_%s", basename(name));
    builder->source = path_join(builder->folder, name, arena);
}

static int code_add(struct builder *builder, struct error *error)
{
    const struct plan_setting *setting = builder->setting;
    const PbLanguage *language = setting->language;
    const char *inline_mode = language_inline_mode(builder->job->language);
    char *const *words = setting->compiles ? language->compile : language->run;
    size_t count = setting->compiles ? language->n_compile : language->n_run;

    if (program_add(builder, words[0], error) < 0)
        return -EINVAL;
    if (inline_mode != NULL)
        arguments_add(
            builder,
            (char *[]){"-ISuc", (char *)inline_runner, (char *)inline_mode, builder->source}, 4);
    for (size_t i = 1; inline_mode == NULL && i < count; i++)
        argument_add(builder, word_expand(builder, words[i]));

    file_add(builder, builder->source)->content_bytes = builder->code;
    if (setting->built != NULL)
        built_add(builder);
    if (setting->compiles) {
        file_add(builder, builder->build)->kind = FILE_KIND_FOLDER;
        builder->plan->fetch =
            arena_copy(builder->arena, (void *)&builder->build, sizeof(builder->build));
        builder->plan->n_fetch = 1;
    } else {
        arguments_add(builder, builder->job->args, builder->job->n_args);
    }
    return 0;
}

int command_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                const struct plan_setting *setting, struct error *error)
{
    struct builder builder = {arena, plan, job, setting,
                              setting->code_folder != NULL ? setting->code_folder : plan->home};

    if (setting->language != NULL) {
        builder.code = code_clean(job, setting->language, arena);
        builder.main_class = "";
        source_name(&builder);
        builder.build = arena_format(arena, "%s" BUILD_NAME, builder.folder);
        if (job->probe)
            return probe_add(&builder, error);
        if (code_add(&builder, error) < 0)
            return -EINVAL;
    } else if (job->n_argv > 0) {
        arguments_add(&builder, job->argv, job->n_argv);
    } else {
        shell_add(&builder);
    }

    if (setting->resolved.entry != NULL && setting->built == NULL) {
        plan->argv[0] = setting->resolved.entry->logical;
        plan->pinned_path = setting->resolved.entry->canonical;
        plan->fallback_path = "";
    }
    return 0;
}
