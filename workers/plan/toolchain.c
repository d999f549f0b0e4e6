#include "workers/plan/toolchain.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"

/* This is where the installers of Go, Rust, Node, Python, conda and SDKMAN put toolchains. Each may
 * be under a variable, and the first that has the program wins. */
static const struct {
    const char *variable;
    const char *pattern;
} installations[] = {
    {NULL, "/usr/local/go"},
    {NULL, "/usr/local/rustup/toolchains/*"},
    {"GOROOT", ""},
    {"RUSTUP_HOME", "/toolchains/*"},
    {"NVM_DIR", "/versions/node/*"},
    {"PYENV_ROOT", "/versions/*"},
    {"CONDA_PREFIX", ""},
    {"HOME", "/.rustup/toolchains/*"},
    {"HOME", "/{go,.go,.local/go,sdk/go*}"},
    {"HOME", "/.nvm/versions/node/*"},
    {"HOME", "/.pyenv/versions/*"},
    {"HOME", "/{miniconda3,anaconda3,miniforge3,micromamba,.conda}{,/envs/*}"},
    {"HOME", "/.sdkman/candidates/*/current"},
    {NULL, "/opt/*"},
};

/* In place of each program, rustup puts a link to itself, which works only in its user's home. */
static bool program_is_rustup_proxy(const char *path, struct arena *arena)
{
    struct stat program;
    struct stat rustup;

    return stat(path, &program) == 0 &&
           stat(path_join(path_folder(path, arena), "rustup", arena), &rustup) == 0 &&
           program.st_dev == rustup.st_dev && program.st_ino == rustup.st_ino;
}

/* A link to somewhere outside /usr and /bin would be broken inside a sandbox. */
static bool program_is_visible(const char *path, struct arena *arena)
{
    const char *real = access(path, X_OK) == 0 ? path_canonical(path, arena) : NULL;

    return real != NULL && (text_starts_with(real, "/usr/") || text_starts_with(real, "/bin/")) &&
           !program_is_rustup_proxy(real, arena);
}

/* Of several versions, the one with the highest number wins. */
static char *newest_find(const char *pattern, struct arena *arena)
{
    glob_t found = {0};
    const char *newest = NULL;

    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (access(found.gl_pathv[i], X_OK) == 0 &&
            (newest == NULL || strverscmp(found.gl_pathv[i], newest) > 0))
            newest = found.gl_pathv[i];

    char *path = newest != NULL ? arena_string(arena, newest) : NULL;
    globfree(&found);
    return path;
}

static char *installed_find(const char *program, bool is_visible, struct arena *arena)
{
    for (size_t i = 0; i < COUNT_OF(installations); i++) {
        const char *base =
            installations[i].variable != NULL ? getenv(installations[i].variable) : "";
        char *path = base == NULL ? NULL
                                  : newest_find(arena_format(arena, "%s%s/bin/%s", base,
                                                             installations[i].pattern, program),
                                                arena);

        if (path != NULL &&
            (text_starts_with(path, "/usr/") && program_is_visible(path, arena)) == is_visible)
            return path;
    }
    return NULL;
}

char *toolchain_locate(const char *program, const struct string_list *first_folders,
                       struct arena *arena)
{
    char *folders = arena_string(arena, SANDBOX_PATH);

    for (size_t i = 0; i < first_folders->count; i++) {
        char *path = path_join(first_folders->items[i], program, arena);

        if (access(path, X_OK) == 0)
            return path;
    }
    for (const char *folder; (folder = strsep(&folders, ":")) != NULL;) {
        char *path = path_join(folder, program, arena);

        if (program_is_visible(path, arena))
            return path;
    }
    return installed_find(program, true, arena);
}

char *toolchain_find_hidden(const char *program, struct arena *arena)
{
    const char *path = installed_find(program, false, arena);

    return path != NULL ? path_folder(path_folder(path, arena), arena) : NULL;
}
