/* The library that is preloaded into a warm Python; handover.h tells how it gets there.
 * It finds Python's functions by name, so that it needs no headers and suits any version from 3.8.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/program.h"
#include "base/text.h"
#include "base/units.h"
#include "workers/launcher/lane.h"
#include "workers/launcher/warm/handover.h"

#define PY_FILE_INPUT 257

/* The text of hatchery.py. */
extern const char hatchery_source[];

/* What its function `finish` returns. */
enum departure {
    DEPART_AT_ONCE,
    DEPART_IN_FULL,
    DEPART_INTERRUPTED
};

/* Python's callback takes a context, but the entry's has none to give. */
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

    void *hatchery;
    struct sigaction actions[NSIG];
    struct handover handover;
} python;

static void *symbol_require(const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);

    if (address == NULL)
        _exit(EXIT_SANDGATE);
    return address;
}

static _Noreturn void program_depart(int status)
{
    void *answer = python.call(python.dict_get(python.hatchery, "finish"), NULL);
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

/* In the entry process, which is confined by now. It does what an exec would have done. */
static _Noreturn void program_run(const PbPlan *plan)
{
    if (close_range(STDERR_FILENO + 1, ~0U, 0) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
        _exit(EXIT_SANDGATE);
    for (int number = 1; number < NSIG; number++)
        if (python.actions[number].sa_handler != SIG_DFL)
            sigaction(number, &python.actions[number], NULL);

    python.after_fork();
    for (size_t i = 2; i < plan->n_argv; i++)
        python.call(python.dict_get(python.hatchery, "add_argument"), "s", plan->argv[i]);

    FILE *file = fopen(WARM_SOURCE_PATH, "rbe");
    if (file == NULL)
        _exit(EXIT_SANDGATE);
    program_depart(python.run_file(file, WARM_SOURCE_PATH, 1, NULL) == 0 ? EXIT_SUCCESS
                                                                         : EXIT_FAILURE);
}

static int on_audit(const char *event, void *arguments, void *context)
{
    struct host *host = &python.handover.host;

    if (python.hatchery != NULL || !text_equal(event, "cpython.run_file"))
        return 0;

    python.hatchery = python.dict_new();
    if (python.run_string(hatchery_source, PY_FILE_INPUT, python.hatchery, python.hatchery, NULL) ==
            NULL ||
        prctl(PR_GET_TID_ADDRESS, &host->thread_id) < 0)
        _exit(EXIT_SANDGATE);

    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &python.actions[number]);
    python.before_fork();

    host->layout = pb_layout_new(arena_new());
    host->job_filter.program.filter = python.handover.job_filter;
    host->warm_run = program_run;
    lane_serve(host, python.handover.lane_number, python.handover.worker_fd);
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
    python.add_audit_hook(on_audit, NULL);
}
