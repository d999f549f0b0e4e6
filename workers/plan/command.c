#include "workers/plan/command.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/path.h"
#include "base/text.h"
#include "proto/model/job.h"
#include "proto/model/language.h"
#include "proto/model/result.h"
#include "workers/isolation/view.h"
#include "workers/plan/inline.h"
#include "workers/plan/kernel.h"
#include "workers/plan/source.h"
#include "workers/plan/toolchain.h"

/* This is Linux's limit on one argument, including the final NUL. */
#define ARGUMENT_BYTES_MAX (128 * KIB)
#define LONG_SHELL_NAME ".sandgate-shell"
/* This folder is in memory, so a session's state is in no checkpoint, and goes with a stop. */
#define SESSION_PATH_PREFIX "/dev/shm/.sandgate-session-"
#define SHELL_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define BUILD_NAME "/.sandgate-build"
/* Java refuses a larger stack. */
#define STACK_MIB_MAX 1024

/* This is the text of session.sh. */
extern const char session_script[];

/* This is one line, so that bash has parsed all of it before the command runs, and numbers the
 * command's lines from 1. It saves the state itself in case the command has replaced the trap. */
static const char session_line[] =
    "eval \"$1\"; :; eval \"$__sg_command\"; "
    "{ __sg_status=$?; __sg_save; } 2>/dev/null; exit \"$__sg_status\"";

struct builder {
    struct arena *arena;
    PbPlan *plan;
    const PbJob *job;
    const struct plan_setting *setting;
    const char *folder; /* The folder that code is written to. */
    struct source prepared;
    char *source;
    char *build;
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

/* Puts shell text that is too long for an argument into a file, and returns its path. Returns NULL
 * if the text fits. */
static char *long_shell_save(struct builder *builder)
{
    if (strlen(builder->job->shell) < ARGUMENT_BYTES_MAX)
        return NULL;

    char *path = path_join(builder->folder, LONG_SHELL_NAME, builder->arena);
    file_add(builder, path)->content = builder->job->shell;
    return path;
}

static void shell_add(struct builder *builder)
{
    const char *path = long_shell_save(builder);

    argument_add(builder, "/bin/bash");
    builder->plan->fallback_path = "/bin/sh";
    if (path != NULL)
        argument_add(builder, path);
    else
        arguments_add(builder, (char *[]){"-c", "--", builder->job->shell}, 3);
}

/* session.sh says what its arguments mean. */
static void session_add(struct builder *builder)
{
    const PbJob *job = builder->job;
    const char *path = long_shell_save(builder);
    char *text = path != NULL ? arena_format(builder->arena, ". %s", path) : job->shell;
    char *words[] = {"/bin/bash",
                     "-c",
                     (char *)session_line,
                     "bash",
                     (char *)session_script,
                     arena_format(builder->arena, SESSION_PATH_PREFIX "%s", job->session),
                     job->background ? "" : "saves",
                     text_is_empty(job->cwd) ? "enters" : "",
                     text};
    arguments_add(builder, words, COUNT_OF(words));
    /* The values stay out of the arguments, which every user of the host can read. */
    for (size_t i = 0; i < builder->plan->n_environment; i++) {
        const char *variable = builder->plan->environment[i];
        size_t length = strspn(variable, SHELL_NAME_CHARACTERS);

        if (variable[length] == '=' && length > 0 && !isdigit((unsigned char)variable[0]))
            argument_add(builder, arena_copy(builder->arena, variable, length));
    }
    builder->plan->fallback_path = "/bin/sh";
}

static char *word_expand(const struct builder *builder, char *word)
{
    const PbLimits *limits = builder->setting->limits;
    struct arena *arena = builder->arena;
    size_t stack_mib = limits->stack_mib != 0 ? limits->stack_mib : STACK_DEFAULT_BYTES / MIB;
    const char *const pairs[][2] = {
        {"{source}", builder->source},
        {"{build}", builder->build},
        {"{cache}", builder->setting->cache != NULL ? COMPILER_CACHE_PATH : "{cache}"},
        {"{threads}", arena_format(arena, "%u", plan_thread_count(builder->setting))},
        {"{memory_mib}", arena_format(arena, "%u", limits->memory_mib)},
        {"{stack_mib}", arena_format(arena, "%zu", MIN(stack_mib, STACK_MIB_MAX))},
        {MAIN_CLASS_WORD, builder->prepared.main_class},
        {"{folder}", builder->folder},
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

/* Only a probe is told of a toolchain that jobs cannot see, since that names a folder of the host.
 */
static int language_refuse(const struct builder *builder, const char *program, struct error *error)
{
    const PbLanguage *language = builder->setting->language;
    struct arena *arena = builder->arena;
    const char *folder = builder->job->probe ? toolchain_find_hidden(program, arena) : NULL;

    if (folder != NULL)
        return error_set(
            error, ERROR_LANGUAGE_HIDDEN, language->name, folder,
            arena_format(arena, "languages: {%s: {runtime: %s}}", language->name, folder));
    return error_set(error, ERROR_LANGUAGE_MISSING, language->name,
                     text_is_empty(language->package) ? program : language->package);
}

/* A missing library would otherwise look like a fault in the job's code. */
static int requirements_check(const struct builder *builder, struct error *error)
{
    const struct plan_setting *setting = builder->setting;

    for (size_t i = 0; i < setting->language->n_requires && setting->resolved.image == NULL; i++) {
        const char *needed = setting->language->requires[i];

        if (needed[0] == '/'
                ? access(needed, F_OK) < 0
                : toolchain_locate(needed, &setting->resolved.folders, builder->arena) == NULL)
            return language_refuse(builder, needed, error);
    }
    return 0;
}

/* If the profile pins its programs, the pin applies to the program that the job starts with. A
 * compiled program is not pinned, just as a child of the compiler would not be. */
static int program_add(struct builder *builder, char *name, struct error *error)
{
    const struct plan_setting *setting = builder->setting;
    const char *path = word_expand(builder, name);

    /* An image's programs are looked for inside it. */
    if (setting->resolved.image != NULL) {
        argument_add(builder, path);
        return 0;
    }

    if (setting->resolved.entry != NULL && setting->built == NULL)
        path = setting->resolved.entry->logical;
    else if (strchr(path, '/') == NULL)
        path = toolchain_locate(path, &setting->resolved.folders, builder->arena);
    else if (text_equal(path, name) && access(path, X_OK) < 0)
        path = NULL;

    if (path == NULL)
        return language_refuse(builder, name, error);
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

/* Adds the job's other files that have the code's extension. */
static void other_sources_add(struct builder *builder)
{
    const char *extension = strrchr(builder->setting->language->source, '.');
    const PbJob *job = builder->job;

    for (size_t i = 0; extension != NULL && i < job->n_files; i++)
        if (text_ends_with(job->files[i]->path, extension))
            argument_add(builder,
                         path_absolute(job->files[i]->path, builder->plan->home, builder->arena));
}

/* Most words stand for one argument, but two of them can stand for none or for several. */
static void word_add(struct builder *builder, char *word)
{
    if (text_equal(word, "{other_sources}"))
        other_sources_add(builder);
    else if (!text_equal(word, RUST_TEST_WORD))
        argument_add(builder, word_expand(builder, word));
    else if (builder->prepared.is_rust_test)
        argument_add(builder, "--test");
}

/* The links are the job's own, so its compiler can add to their folder but not to the cache. */
static void cache_add(struct builder *builder)
{
    const PbCompilerCache *cache = builder->setting->language->cache;
    const PbCacheRecord *record = builder->setting->cache;

    for (size_t i = 0; i < cache->n_flags; i++)
        word_add(builder, cache->flags[i]);
    for (size_t i = 0; !text_is_empty(cache->links) && i < record->n_files; i++) {
        PbFile *link = file_add(builder, path_join(cache->links, record->files[i], builder->arena));

        link->kind = FILE_KIND_LINK;
        link->link_target = path_join(COMPILER_CACHE_PATH, record->files[i], builder->arena);
    }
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
    if (setting->cache != NULL)
        cache_add(builder);
    if (inline_mode != NULL)
        arguments_add(
            builder,
            (char *[]){"-ISuc", (char *)inline_runner, (char *)inline_mode, builder->source}, 4);
    for (size_t i = 1; inline_mode == NULL && i < count; i++)
        word_add(builder, words[i]);

    file_add(builder, builder->source)->content_bytes = builder->prepared.code;
    for (size_t i = 0; i < language->n_files; i++)
        file_add(builder, path_join(builder->folder, language->files[i]->key, builder->arena))
            ->content = language->files[i]->value;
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

static int image_command_add(struct builder *builder, struct error *error)
{
    const PbLocalImage *image = builder->setting->resolved.image;
    const PbImageProcess *process = message_copy(builder->arena, image->process);

    arguments_add(builder, process->entry_point, process->n_entry_point);
    if (builder->job->n_argv > 0)
        arguments_add(builder, builder->job->argv, builder->job->n_argv);
    else
        arguments_add(builder, process->command, process->n_command);
    return builder->plan->n_argv > 0
               ? 0
               : error_set(error, ERROR_IMAGE_LACKS_COMMAND, image->reference);
}

int command_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                const struct plan_setting *setting, struct error *error)
{
    struct builder builder = {arena, plan, job, setting,
                              setting->code_folder != NULL ? setting->code_folder : plan->home};

    if (job_is_cell(job)) {
        kernel_plan_add(arena, plan, job, setting);
    } else if (setting->language != NULL) {
        builder.prepared = source_prepare(job, setting->language, arena);
        builder.source = path_join(builder.folder, builder.prepared.name, arena);
        builder.build = arena_format(arena, "%s" BUILD_NAME, builder.folder);
        if (requirements_check(&builder, error) < 0)
            return -EINVAL;
        if (job->probe)
            return probe_add(&builder, error);
        if (code_add(&builder, error) < 0)
            return -EINVAL;
    } else if (job->image_command) {
        return image_command_add(&builder, error);
    } else if (job->n_argv > 0) {
        arguments_add(&builder, job->argv, job->n_argv);
    } else if (!text_is_empty(job->session)) {
        session_add(&builder);
    } else {
        shell_add(&builder);
    }

    if (setting->resolved.entry != NULL && setting->built == NULL && plan->cell == NULL) {
        plan->argv[0] = setting->resolved.entry->logical;
        plan->pinned_path = setting->resolved.entry->canonical;
        plan->fallback_path = "";
    }
    return 0;
}
