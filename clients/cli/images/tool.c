#include "clients/cli/images/tool.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "base/child.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/model/id_map.h"

#define EXIT_NOT_FOUND 127
#define STDERR_BYTES_MAX (64 * KIB)
#define REASON_BYTES_MAX 150

static _Noreturn void tool_become(const struct image_import *import, const struct tool_call *call,
                                  int output_fd, int stderr_fd)
{
    if (chdir(import->folder) < 0 || dup2(output_fd, STDOUT_FILENO) < 0 ||
        dup2(stderr_fd, STDERR_FILENO) < 0 ||
        (call->is_images_root && id_map_enter(import->ids) < 0))
        _exit(EXIT_FAILURE);

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_DFL);
    setenv("LC_ALL", "C", true);
    execvp(call->argv[0], (char *const *)call->argv);
    _exit(EXIT_NOT_FOUND);
}

/* Passes each line of a tool's output to the callback. It takes ownership of the descriptor. */
static int lines_read(struct image_import *import, const struct tool_call *call, int fd)
{
    FILE *output = memory_require(fdopen(fd, "r"));
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    int status = 0;

    while (status == 0 && getline(&line, &size, output) > 0) {
        line[strcspn(line, "\n")] = '\0';
        if (call->on_line != NULL)
            status = call->on_line(import, line, call->context);
    }
    fclose(output);
    return status;
}

/* Extracts the cause of a failure from a tool's error output. tar prints it first, and the others
 * print it last. */
static const char *reason_find(const char *program, int stderr_fd, struct arena *arena)
{
    char *text = arena_take(arena, STDERR_BYTES_MAX);
    char *reason = "it gave no reason";
    bool is_tar = text_equal(program, "tar");

    fd_peek(stderr_fd, text, STDERR_BYTES_MAX);
    for (char *line; (line = strsep(&text, "\n")) != NULL;) {
        if (!text_is_empty(line))
            reason = line;
        if (is_tar && !text_is_empty(line))
            break;
    }
    if (strstr(reason, " msg=\"") != NULL) {
        reason = strstr(reason, " msg=\"") + strlen(" msg=\"");
        reason[strlen(reason) - text_ends_with(reason, "\"")] = '\0';
    }
    while (strlen(reason) > REASON_BYTES_MAX && strstr(reason, ": ") != NULL)
        reason = strstr(reason, ": ") + strlen(": ");
    return arena_format(arena, "%s failed (%s)", program,
                        text_shorten(arena, reason, REASON_BYTES_MAX));
}

int tool_run(struct image_import *import, const struct tool_call *call)
{
    const char *program = call->argv[0];
    AUTO_FD int stderr_fd = memfd_create("complaint", MFD_CLOEXEC);
    int ends[2];

    if (stderr_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return image_import_refuse(import, strerror(errno));

    pid_t pid = fork();
    if (pid == 0)
        tool_become(import, call, ends[1], stderr_fd);
    close(ends[1]);

    int reading_status = lines_read(import, call, ends[0]);
    int status = pid < 0 ? -EAGAIN : child_await(pid);
    if (reading_status < 0 || status == 0)
        return reading_status;
    if (status == -EXIT_NOT_FOUND)
        return error_set(import->error, ERROR_IMAGE_TOOL_MISSING, program);
    if (call->may_fail)
        return 0;
    return image_import_refuse(import, reason_find(program, stderr_fd, import->arena));
}
