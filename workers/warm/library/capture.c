/* This is the capture library that format.h describes. It lets Python start as usual, and takes
 * control when Python is about to open its program's file. It then has python/warm_up.py import
 * modules, and writes the snapshot. Each restored process carries on from there, and runs the file.
 *
 * It is linked with no library, and takes every symbol from the process that loads it. So it works
 * with an image's C library, and with any CPython from 3.8. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/program.h"
#include "workers/warm/library/calls.h"
#include "workers/warm/library/cpython.h"
#include "workers/warm/library/heap.h"
#include "workers/warm/library/process.h"

/* The run's own streams are moved to descriptors from this one on, out of the way of modules. */
#define OWN_FD_FIRST 1000
#define PIPE_BYTES 0x10000

/* Calls a function of warm_up.py. The arguments are as for Py_BuildValue. */
#define WARM_UP(name, ...) \
    PyObject_CallFunction(PyDict_GetItemString(python.globals, name), __VA_ARGS__)

/* The build embeds the files of python/ here. */
extern const char warm_variables[], warm_calls[], warm_files[], warm_hidden[], warm_random[],
    warm_exit[], warm_up[];

/* A module imports only those before it. */
static const struct {
    const char *name;
    const char *source;
} modules[] = {
    {"warm_calls", warm_calls},   {"warm_files", warm_files}, {"warm_hidden", warm_hidden},
    {"warm_random", warm_random}, {"warm_exit", warm_exit},   {"warm_up", warm_up},
};

struct output {
    size_t size;
    char bytes[PIPE_BYTES];
};

/* This is a global, because a constructor, a destructor and `resume` have no context argument. */
static struct {
    struct dump *dump;
    struct process process;
    const char *order;
    int argument_count;
    int own_fds[2];    /* These are the run's standard output and error. */
    int output_fds[2]; /* These give what Python writes to its own. */
    void *globals;     /* Those of warm_up.py, once it has been loaded. */
    bool watches_variables;
    bool has_started; /* Python has reached its program's file. */
    bool is_captured;
    bool always_resumes;
    bool is_traced; /* The job has set a hook that would see our Python code run. */
    const char *path;
    ucontext_t context;
    const struct restoration *restoration;   /* NULL except in a restored process. */
    struct output startup[2], latest_output; /* Each job repeats what Python wrote as it started. */
} python;

static _Noreturn void capture_fail(const char *reason)
{
    syscall(SYS_write, python.own_fds[1], reason, strlen(reason));
    _exit(EXIT_FAILURE);
}

static void capture_check(const char *reason)
{
    if (reason != NULL)
        capture_fail(reason);
}

static size_t output_read(size_t stream, struct output *output)
{
    ssize_t size = read(python.output_fds[stream], output->bytes, sizeof(output->bytes) - 1);

    output->size = size > 0 ? (size_t)size : 0;
    output->bytes[output->size] = '\0';
    return output->size;
}

static bool output_discard(void)
{
    return output_read(0, &python.latest_output) + output_read(1, &python.latest_output) > 0;
}

/* If Python exits too early, what it has written says why. */
__attribute__((destructor)) static void on_exit_early(void)
{
    if (python.is_captured)
        return;
    capture_fail(output_read(1, &python.latest_output) > 0 ? python.latest_output.bytes
                                                           : "Python exited as it started");
}

static void *result_require(void *result)
{
    if (result == NULL) {
        PyErr_Print();
        on_exit_early();
    }
    return result;
}

static _Noreturn void program_exit(int status)
{
    if (status != EXIT_SUCCESS && PySys_GetObject("last_type") == PyExc_KeyboardInterrupt) {
        Py_FinalizeEx();
        signal(SIGINT, SIG_DFL);
        kill(getpid(), SIGINT);
        exit(status);
    }

    void *is_finished = python.is_traced ? NULL : WARM_UP("finish", NULL);
    if (is_finished != NULL && PyLong_AsLong(is_finished) != 0)
        exit(status);
    PyErr_Clear();
    Py_Exit(status);
    __builtin_unreachable();
}

static bool order_is(const struct restoration *restoration, const char *order)
{
    return strcmp(restoration->envp[WARM_VARIABLE_ORDER] + strlen(WARM_ORDER_PREFIX), order) == 0;
}

/* Brings the interpreter up to date with its new process. Until that has succeeded, the program can
 * still start cold. */
static void interpreter_adapt(const struct restoration *restoration)
{
    if (!process_restore_layout(&python.process, restoration))
        restoration->start_cold(restoration, WARM_NOTE_FAILED);

    for (char **argument = restoration->argv + python.argument_count; *argument != NULL; argument++)
        if (WARM_UP("add_argument", "y", *argument) == NULL)
            restoration->start_cold(restoration, WARM_NOTE_FAILED);

    /* Even a short function copies a hundred pages, so it is not called without need. */
    if (!python.always_resumes && !order_is(restoration, WARM_ORDER_FILES) &&
        !order_is(restoration, WARM_ORDER_TRIAL))
        return;

    void *is_usable = WARM_UP("resume", NULL);
    if (is_usable == NULL || PyLong_AsLong(is_usable) == 0)
        restoration->start_cold(restoration,
                                is_usable == NULL ? WARM_NOTE_FAILED : WARM_NOTE_DECLINED);
}

static _Noreturn void program_run(const struct restoration *restoration)
{
    bool is_trial = order_is(restoration, WARM_ORDER_TRIAL);

    interpreter_adapt(restoration);
    process_restore_rest(&python.process, restoration);
    syscall(SYS_write, WARM_NOTE_FD, &(char){WARM_NOTE_RESTORED}, 1);
    syscall(SYS_close_range, WARM_NOTE_FD, ~0U, 0);
    if (is_trial)
        _exit(EXIT_SUCCESS);

    for (int i = 0; i < 2; i++)
        if (python.startup[i].size > 0)
            syscall(SYS_write, STDOUT_FILENO + i, python.startup[i].bytes, python.startup[i].size);

    FILE *file = fopen(python.path, "rbe");
    if (file == NULL)
        _exit(EXIT_SANDGATE);
    program_exit(PyRun_SimpleFileExFlags(file, python.path, 1, NULL) == 0 ? EXIT_SUCCESS
                                                                          : EXIT_FAILURE);
}

static void resume(const struct restoration *restoration)
{
    python.restoration = restoration;
    setcontext(&python.context);
}

/* Returns the module's globals. */
static void *module_load(const char *name, const char *source)
{
    void *globals = PyModule_GetDict(result_require(PyImport_AddModule(name)));

    result_require(PyRun_StringFlags(source, PY_FILE_INPUT, globals, globals, NULL));
    return globals;
}

/* Stops the log of calls, and has that function of warm_up.py check it. */
static void log_check(const char *function)
{
    size_t size;
    const char *records = calls_stop(&size);

    if (records == NULL)
        capture_fail("it looks at too many files");
    result_require(WARM_UP(function, "N", PyBytes_FromStringAndSize(records, (ssize_t)size)));
}

static void suitability_require(void *answer)
{
    if (PyLong_AsLong(result_require(answer)) == 0)
        _exit(WARM_EXIT_UNSUITABLE);
}

static void modules_import(void *program)
{
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        python.globals = module_load(modules[i].name, modules[i].source);
    result_require(WARM_UP("start", "yO", python.order, program));
    log_check("check_start");
    for (size_t i = 0; i < 2; i++)
        output_read(i, &python.startup[i]);

    calls_start();
    result_require(WARM_UP("load_preloads", NULL));
    log_check("check_preloads");
    output_discard();

    calls_start();
    suitability_require(WARM_UP("load_imports", NULL));
    if (output_discard())
        capture_fail("a module writes output when it is imported");
    log_check("check_imports");
    calls_free();
}

/* The paths end with an empty one. Returns what follows that. */
static const char *paths_depend_on(const char *path, enum file_use use)
{
    for (; *path != '\0'; path += strlen(path) + 1)
        capture_check(dump_depend_on(python.dump, path, use));
    return path + 1;
}

static _Noreturn void interpreter_capture(void *program)
{
    modules_import(program);
    suitability_require(WARM_UP("check_variables", NULL));

    python.path = PyBytes_AsString(result_require(WARM_UP("seal", NULL)));
    paths_depend_on(paths_depend_on(python.path + strlen(python.path) + 1, FILE_READ), FILE_ABSENT);
    python.always_resumes = PyLong_AsLong(result_require(WARM_UP("has_work_for_every_job", NULL)));
    heap_fill_gaps();
    capture_check(process_save(&python.process, python.dump));
    python.is_captured = true;

    getcontext(&python.context);
    if (python.restoration != NULL)
        program_run(python.restoration);
    capture_check(dump_write(python.dump, python.own_fds[0], resume));
    _exit(EXIT_SUCCESS);
}

static bool globals_have(void *globals, const char *name)
{
    return globals != NULL && PyDict_GetItemString(globals, name) != NULL;
}

/* The module `site` imports `os` before it runs any code that is not Python's own. */
static void variables_watch(void)
{
    void *os = PyDict_GetItemString(PyImport_GetModuleDict(), "os");

    if (os == NULL || !globals_have(PyModule_GetDict(os), "environb"))
        return;
    python.watches_variables = true;
    calls_include_draws();
    module_load("warm_variables", warm_variables);
}

static bool event_sets_hook(const char *event)
{
    return event[0] == 's' &&
           (strcmp(event, "sys.settrace") == 0 || strcmp(event, "sys.setprofile") == 0 ||
            strcmp(event, "sys.addaudithook") == 0 ||
            strcmp(event, "sys.monitoring.register_callback") == 0);
}

/* A hook cannot be removed, so Python goes on calling this in each job. */
static int on_audit(const char *event, void *arguments, void *context)
{
    if (python.is_captured) {
        if (event_sets_hook(event))
            python.is_traced = true;
        return 0;
    }

    bool lists = strcmp(event, "os.listdir") == 0;
    bool runs_file = strcmp(event, "cpython.run_file") == 0;
    if (!python.watches_variables && (lists || runs_file || strcmp(event, "import") == 0))
        variables_watch();
    if (lists && globals_have(PyEval_GetGlobals(), "FileFinder"))
        calls_excuse_listing();
    if (runs_file && !TAKE(python.has_started, true))
        interpreter_capture(arguments);
    return 0;
}

/* Python gets pipes to write to, as it does in a job. */
static void stream_divert(int stream)
{
    int ends[2];

    python.own_fds[stream] = fcntl(STDOUT_FILENO + stream, F_DUPFD_CLOEXEC, OWN_FD_FIRST);
    if (pipe2(ends, O_NONBLOCK) < 0 || dup2(ends[1], STDOUT_FILENO + stream) < 0)
        _exit(EXIT_SANDGATE);
    python.output_fds[stream] = fcntl(ends[0], F_DUPFD_CLOEXEC, OWN_FD_FIRST);
    close(ends[0]);
    close(ends[1]);
}

__attribute__((constructor)) static void capture_start(int argc, char **argv, char **envp)
{
    close(WARM_NOTE_FD);
    close(WARM_FILE_FD);
    stream_divert(0);
    stream_divert(1);
    python.argument_count = argc;
    python.order = envp[WARM_VARIABLE_ORDER] + strlen(WARM_ORDER_PREFIX);
    environ = envp + WARM_VARIABLE_COUNT;

    if (PySys_AddAuditHook == NULL)
        capture_fail("the program is not CPython 3.8 or later");
    python.dump = dump_new();
    process_init(&python.process);
    if (python.dump == NULL || !calls_start())
        capture_fail("there is not enough memory");
    PySys_AddAuditHook(on_audit, NULL);
}
