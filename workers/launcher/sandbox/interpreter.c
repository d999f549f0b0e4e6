#include "workers/launcher/sandbox/interpreter.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

/* Searches the PATH as execvp does. */
static const char *program_locate(const char *program, struct arena *arena)
{
    char *folders = arena_string(arena, text_or_empty(getenv("PATH")));

    if (strchr(program, '/') != NULL)
        return access(program, X_OK) == 0 ? program : NULL;
    for (const char *folder; (folder = strsep(&folders, ":")) != NULL;) {
        const char *path = path_join(text_is_empty(folder) ? "." : folder, program, arena);

        if (access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

enum ending interpreter_diagnose(const char *program, struct failure *failure)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *path = program_locate(program, arena);
    char start[sizeof(failure->interpreter)] = "";

    if (path == NULL)
        return ENDING_EXEC_FAILED;

    file_peek(AT_FDCWD, path, start, sizeof(start));
    if (text_starts_with(start, "#!")) {
        char *name = start + strspn(start, "#! \t");

        name[strcspn(name, " \t\n")] = '\0';
        text_copy(failure->interpreter, sizeof(failure->interpreter), name);
    }
    return ENDING_INTERPRETER_MISSING;
}
