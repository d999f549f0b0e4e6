/* This library is preloaded into a warm Python, as executor/handover.h describes. It finds Python's
 * functions by name, so it needs no headers, and works with any version from 3.8. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "base/program.h"
#include "base/string_list.h"
#include "base/text.h"
#include "base/units.h"
#include "workers/launcher/executor/executor.h"
#include "workers/launcher/executor/handover.h"
#include "workers/launcher/protocol/step.h"

#define PY_FILE_INPUT 257
#define OPEN_FILES_MAX 4096

/* Holds what Python wrote to one stream as it started. A pipe holds no more than this. */
struct startup_output {
    char bytes[64 * KIB];
    size_t size;
};

/* The text of zygote.py. */
extern const char zygote_source[];

/* These are the values that the function `finish` in zygote.py returns. */
enum departure {
    DEPART_AT_ONCE,
    DEPART_IN_FULL,
    DEPART_INTERRUPTED
};

/* This is a global, because `warm_run` has no context argument. */
static struct {
    int (*add_audit_hook)(int (*hook)(const char *, void *, void *), void *context);
    void *(*dict_new)(void);
    void *(*dict_get)(void *dict, const char *key);
    void *(*run_string)(const char *source, int start, void *globals, void *locals, void *flags);
    int (*run_file)(FILE *file, const char *name, int closes, void *flags);
    void *(*call)(void *function, const char *format, ...);
    long (*as_long)(void *object);
    void (*before_fork)(void);
    void (*after_fork)(void);
    void (*exit)(int status);
    int (*finalize)(void);
    void (*print_error)(void);

    void *zygote;
    bool is_serving;
    size_t open_files; /* How many files were open before Python started. */
    struct startup_output outputs[2];
    struct sigaction actions[NSIG];
    struct handover handover;
} python;

static _Noreturn void start_fail(const char *reason)
{
    struct report failed = {.kind = REPORT_FAILED, .failure.step = STEP_WARM};

    text_copy_printable(failed.failure.path, sizeof(failed.failure.path), reason);
    report_send(python.handover.worker_fd, &failed);
    _exit(EXIT_SANDGATE);
}

static void outputs_read(struct startup_output outputs[2])
{
    for (size_t i = 0; i < 2; i++) {
        ssize_t size =
            read(python.handover.output_fds[i], outputs[i].bytes, sizeof(outputs->bytes));

        outputs[i].size = size > 0 ? (size_t)size : 0;
    }
}

/* The reason is the last line that Python wrote, which for an exception is its message. */
static void on_start_failed(void)
{
    struct startup_output *errors = &python.outputs[1];

    if (python.is_serving)
        return;
    outputs_read(python.outputs);
    if (errors->size == 0)
        start_fail("Python exited as it started");
    errors->bytes[errors->size - 1] = '\0';

    const char *line = strrchr(errors->bytes, '\n');
    start_fail(line != NULL ? line + 1 : errors->bytes);
}

static size_t open_files_count(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list names = {0};

    folder_list(AT_FDCWD, "/proc/self/fd", arena, OPEN_FILES_MAX, &names.items, &names.count);
    return names.count;
}

static void *symbol_require(const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);

    if (address == NULL)
        start_fail(string_format("this Python does not export %s", name));
    return address;
}

static _Noreturn void program_depart(int status)
{
    void *answer = python.call(python.dict_get(python.zygote, "finish"), NULL);
    enum departure departure =
        answer != NULL ? (enum departure)python.as_long(answer) : DEPART_IN_FULL;

    if (departure == DEPART_INTERRUPTED) {
        python.finalize();
        signal(SIGINT, SIG_DFL);
        kill(getpid(), SIGINT);
    }
    if (departure == DEPART_IN_FULL)
        python.exit(status);
    exit(status);
}

/* This runs in the entry process, once that is confined. It does what an exec would have done, and
 * then runs the job's file. */
static _Noreturn void program_run(const PbPlan *plan)
{
    if (close_range(STDERR_FILENO + 1, ~0U, 0) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
        _exit(EXIT_SANDGATE);
    for (int number = 1; number < NSIG; number++)
        if (python.actions[number].sa_handler != SIG_DFL)
            sigaction(number, &python.actions[number], NULL);

    for (int i = 0; i < 2; i++)
        fd_write_all(STDOUT_FILENO + i, python.outputs[i].bytes, python.outputs[i].size);
    python.after_fork();
    if (lseek(STDIN_FILENO, 0, SEEK_CUR) < 0)
        python.call(python.dict_get(python.zygote, "reopen_stdin"), NULL);
    for (size_t i = 2; i < plan->n_argv; i++)
        python.call(python.dict_get(python.zygote, "add_argument"), "s", plan->argv[i]);

    FILE *file = fopen(WARM_SOURCE_PATH, "rbe");
    if (file == NULL)
        _exit(EXIT_SANDGATE);
    program_depart(python.run_file(file, WARM_SOURCE_PATH, 1, NULL) == 0 ? EXIT_SUCCESS
                                                                         : EXIT_FAILURE);
}

static int on_audit(const char *event, void *arguments, void *context)
{
    struct host *host = &python.handover.host;

    if (python.zygote != NULL || !text_equal(event, "cpython.run_file"))
        return 0;

    /* A file that Python left open would be shared by all its jobs. In a new interpreter, each job
     * would have its own. */
    if (open_files_count() > python.open_files)
        start_fail("a .pth file or sitecustomize has left a file open");
    outputs_read(python.outputs);

    python.zygote = python.dict_new();
    if (python.run_string(zygote_source, PY_FILE_INPUT, python.zygote, python.zygote, NULL) ==
        NULL) {
        python.print_error();
        on_start_failed();
    }
    if (prctl(PR_GET_TID_ADDRESS, &host->thread_id) < 0)
        start_fail("the kernel lacks CONFIG_CHECKPOINT_RESTORE");
    python.is_serving = true;

    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &python.actions[number]);
    python.before_fork();

    host->layout = pb_layout_new(arena_new());
    host->job_filter.program.filter = python.handover.job_filter;
    host->affinity_filter.program.filter = python.handover.affinity_filter;
    host->warm_run = program_run;
    executor_serve(host, python.handover.executor_number, python.handover.worker_fd);
}

__attribute__((constructor)) static void preload_start(void)
{
    uint32_t fd = 0;

    if (units_parse_count(text_or_empty(getenv(HANDOVER_VARIABLE)), &fd) < 0 ||
        pread((int)fd, &python.handover, sizeof(python.handover), 0) != sizeof(python.handover))
        _exit(EXIT_SANDGATE);
    close((int)fd);
    close(python.handover.library_fd);
    unsetenv(HANDOVER_VARIABLE);
    unsetenv("LD_PRELOAD");

    python.add_audit_hook = symbol_require("PySys_AddAuditHook");
    python.dict_new = symbol_require("PyDict_New");
    python.dict_get = symbol_require("PyDict_GetItemString");
    python.run_string = symbol_require("PyRun_StringFlags");
    python.run_file = symbol_require("PyRun_SimpleFileExFlags");
    python.call = symbol_require("PyObject_CallFunction");
    python.as_long = symbol_require("PyLong_AsLong");
    python.before_fork = symbol_require("PyOS_BeforeFork");
    python.after_fork = symbol_require("PyOS_AfterFork_Child");
    python.exit = symbol_require("Py_Exit");
    python.finalize = symbol_require("Py_FinalizeEx");
    python.print_error = symbol_require("PyErr_Print");
    python.open_files = open_files_count();
    atexit(on_start_failed);
    python.add_audit_hook(on_audit, NULL);
}
