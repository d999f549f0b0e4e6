#include "workers/launcher/guest/runner.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/packet.h"
#include "base/removal.h"
#include "base/text.h"
#include "workers/launcher/files/collect.h"
#include "workers/launcher/files/place.h"
#include "workers/launcher/guest/groups.h"
#include "workers/launcher/process/process_tree.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/confine.h"
#include "workers/launcher/sandbox/entry.h"
#include "workers/launcher/sandbox/terminal.h"

#define FLUSH_TIMEOUT_MS 10000

struct runner {
    struct sandbox sandbox;
    int agent_fd;
    int child_signal_fd;
    struct frame_start start;
    int fds[JOB_FD_COUNT];
    int stdin_file_fd;
    int cell_stream_fd; /* A cell writes its report to a file, which is then copied here. */
    struct terminal *terminal;
    struct report ended;
};

/* The runner leads the terminal's session, because only a member can ask which processes are in
 * the foreground. */
static void foreground_enter(void)
{
    setpgid(0, 0);
    tcsetpgrp(STDIN_FILENO, getpid());
}

static _Noreturn void entry_become(const struct runner *runner, int runner_fd)
{
    rlim_t tasks = runner->sandbox.host->held->limits.tasks;
    sigset_t none;

    if (group_join(runner->agent_fd) < 0)
        _exit(EXIT_FAILURE);
    close(runner->agent_fd);
    if (runner->terminal != NULL && dup2(runner->fds[JOB_FD_STDIN], STDIN_FILENO) >= 0)
        foreground_enter();
    if (tasks != 0 && setrlimit(RLIMIT_NPROC, &(struct rlimit){tasks, tasks}) < 0)
        _exit(EXIT_FAILURE);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    signal(SIGTTOU, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    entry_main(&runner->sandbox, runner_fd);
}

static int entry_start(void *context)
{
    struct runner *runner = context;
    struct sandbox *sandbox = &runner->sandbox;
    AUTO_FD int far_fd = -1;
    struct report ready;
    int status = packet_pair(&sandbox->entry_fd, &far_fd);

    if (status < 0 || (status = errno_status(sandbox->entry_pid = fork())) < 0)
        return status;
    if (sandbox->entry_pid == 0)
        entry_become(runner, far_fd);
    fd_release(&far_fd);
    status = packet_receive(sandbox->entry_fd, &ready, sizeof(ready), NULL, 0);
    return status == 0 && ready.kind != REPORT_READY ? -ready.failure.error_number : status;
}

static int children_listen(void *context)
{
    return errno_status(((struct runner *)context)->child_signal_fd = process_tree_listen());
}

static const struct step parking_steps[] = {
    {"listen for children", children_listen},
    {"start the job's process", entry_start},
    {0},
};

/* Replaces a pipe with a file in memory that has all its bytes. */
static int pipe_gather(int *fd)
{
    AUTO_FD int file_fd = memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int status = file_fd < 0 ? errno_status(file_fd) : fd_copy(*fd, file_fd, SIZE_MAX);

    if (status != -ENODATA)
        return status;
    fd_release(fd);
    *fd = TAKE_FD(file_fd);
    return errno_status(lseek(*fd, 0, SEEK_SET));
}

/* Its mode keeps a link into /proc from opening it again. */
static int plan_gather(void *context)
{
    int *fd = &((struct runner *)context)->fds[JOB_FD_PLAN];
    int status = pipe_gather(fd);

    return status < 0 ? status : errno_status(fchmod(*fd, 0));
}

/* A program's input is opened again, so that it can only read it. An operation's is not, because a
 * hidden runner has no /proc/self. */
static int stdin_gather(void *context)
{
    struct runner *runner = context;
    int *fd = &runner->fds[JOB_FD_STDIN];
    int status = runner->start.stdin_is_file ? pipe_gather(fd) : 0;

    if (status < 0 || !runner->start.stdin_is_file || runner->start.order.is_operation)
        return status;

    AUTO_FREE char *path = string_format("/proc/self/fd/%d", *fd);
    runner->stdin_file_fd = TAKE(*fd, open(path, O_RDONLY | O_CLOEXEC));
    if (*fd < 0 || fchmod(runner->stdin_file_fd, 0444) < 0)
        return errno_status(-1);
    return errno_status(fcntl(runner->stdin_file_fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL));
}

static int cell_file_open(void *context)
{
    struct runner *runner = context;
    AUTO_ARENA struct arena *arena = arena_new();
    int *fd = &runner->fds[JOB_FD_NOTE];
    PbPlan *plan = NULL;
    int status = *fd >= 0 ? plan_read(runner->fds[JOB_FD_PLAN], arena, &plan) : 0;

    if (plan == NULL || plan->cell == NULL)
        return status;
    runner->cell_stream_fd = TAKE(*fd, memfd_create("cell", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (*fd < 0 || ftruncate(*fd, plan->cell->report_bytes) < 0)
        return errno_status(-1);
    return errno_status(fcntl(*fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL));
}

/* gVisor has no Landlock, so the other writable folders are covered. */
static int inline_restrict(void *context)
{
    static const char *const paths[] = {"/tmp", "/var/tmp", "/dev/shm"};

    for (size_t i = 0; ((struct runner *)context)->start.order.is_inline && i < COUNT_OF(paths);
         i++)
        if (mount("none", paths[i], "tmpfs", MS_RDONLY, "mode=555") < 0 && errno != ENOENT)
            return -errno;
    return 0;
}

/* A process gets its controlling terminal when it is forked, so the entry process is replaced. */
static int terminal_open(void *context)
{
    struct runner *runner = context;
    struct sandbox *sandbox = &runner->sandbox;

    if (!TAKE(runner->start.order.has_terminal, false))
        return 0;

    int status = terminal_new(&runner->start.order, runner->fds, &runner->terminal);
    if (status < 0)
        return status;
    terminal_raise_signals(runner->terminal);
    signal(SIGTTOU, SIG_IGN);
    if (fchmod(runner->fds[JOB_FD_STDIN], DEFFILEMODE) < 0 || setsid() < 0 ||
        ioctl(runner->fds[JOB_FD_STDIN], TIOCSCTTY, 0) < 0)
        return errno_status(-1);
    fd_release(&sandbox->entry_fd);
    waitpid(sandbox->entry_pid, NULL, 0);
    return entry_start(runner);
}

static int entry_release(void *context)
{
    struct runner *runner = context;
    const struct order *order = &runner->start.order;

    if (order->reports_process_id)
        report_send(runner->agent_fd,
                    &(struct report){REPORT_PROCESS, .process_id = runner->sandbox.entry_pid});
    return packet_send(runner->sandbox.entry_fd, order, sizeof(*order), runner->fds,
                       JOB_FD_FETCHED);
}

static const struct step starting_steps[] = {
    {"read the job's plan", plan_gather},
    {"read the job's input", stdin_gather},
    {"make a file for the cell's report", cell_file_open},
    {"confine inline code", inline_restrict},
    {"open a terminal", terminal_open},
    {"start the job", entry_release},
    {0},
};

static void entry_receive(struct runner *runner)
{
    struct report heard;

    if (packet_receive(runner->sandbox.entry_fd, &heard, sizeof(heard), NULL, 0) < 0) {
        fd_release(&runner->sandbox.entry_fd);
    } else if (heard.kind == REPORT_STARTED) {
        report_send(runner->agent_fd, &heard);
    } else {
        runner->ended.failure = heard.failure;
        runner->ended.outcome.ending = heard.outcome.ending;
    }
}

/* If the agent hangs up, the job's supervisor has gone, and the program runs on unwatched. */
static void order_obey(struct runner *runner)
{
    struct order order;

    if (packet_receive(runner->agent_fd, &order, sizeof(order), NULL, 0) < 0)
        fd_release(&runner->agent_fd);
    else if (order.kind == ORDER_SIGNAL)
        kill(-runner->sandbox.entry_pid, order.signal);
    else if (order.kind == ORDER_RESIZE)
        terminal_resize(runner->terminal, &order);
}

static bool entry_reap(struct runner *runner)
{
    struct outcome *outcome = &runner->ended.outcome;
    struct rusage used;

    process_tree_acknowledge(runner->child_signal_fd);
    if (wait4(runner->sandbox.entry_pid, &outcome->wait_status, WNOHANG, &used) <= 0 ||
        WIFSTOPPED(outcome->wait_status))
        return false;
    outcome->memory_peak_bytes = (uint64_t)used.ru_maxrss * KIB;
    return true;
}

static void entry_await(struct runner *runner)
{
    struct pollfd fds[3 + TERMINAL_WAIT_COUNT];

    do {
        fds[0] = (struct pollfd){runner->child_signal_fd, POLLIN};
        fds[1] = (struct pollfd){runner->agent_fd, POLLIN};
        fds[2] = (struct pollfd){runner->sandbox.entry_fd, POLLIN};
        terminal_wait(runner->terminal, fds + 3);
        poll(fds, COUNT_OF(fds), -1);
        terminal_turn(runner->terminal);
        if (fds[1].revents != 0)
            order_obey(runner);
        if (fds[2].revents != 0)
            entry_receive(runner);
    } while (fds[0].revents == 0 || !entry_reap(runner));

    while (runner->sandbox.entry_fd >= 0 && fd_await_readable(runner->sandbox.entry_fd, 0))
        entry_receive(runner);
}

/* The report ends at the file's offset, which must not move, because the manager of an interrupted
 * cell may still be writing. It keeps the file, so the file is emptied. */
static void cell_report_send(const struct runner *runner)
{
    int fd = runner->fds[JOB_FD_NOTE];
    off_t size = lseek(fd, 0, SEEK_CUR);
    AUTO_FREE char *part = memory_resize(NULL, FRAME_BYTES_MAX);
    ssize_t got = 0;

    for (off_t at = 0; at < size; at += got)
        if ((got = pread(fd, part, MIN(FRAME_BYTES_MAX, (size_t)(size - at)), at)) <= 0 ||
            fd_write_all(runner->cell_stream_fd, part, (size_t)got) < 0)
            break;
    (void)!ftruncate(fd, 0);
}

static void job_run(struct runner *runner)
{
    bool has_started = steps_perform(starting_steps, runner, &runner->ended.failure) == 0;

    fds_release(runner->fds, JOB_FD_PLAN);
    fd_release(&runner->fds[JOB_FD_FILES]);
    fd_release(&runner->fds[JOB_FD_BUILT]);
    if (has_started) {
        entry_await(runner);
    } else {
        runner->ended.outcome.ending = ENDING_SETUP_FAILED;
        fd_release(&runner->sandbox.entry_fd);
    }
    if (runner->terminal != NULL)
        terminal_flush(runner->terminal, FLUSH_TIMEOUT_MS);
    terminal_free(TAKE_POINTER(runner->terminal));
    if (runner->cell_stream_fd >= 0)
        cell_report_send(runner);
    /* The processes that a job leaves behind do not keep a large input in memory. */
    if (lseek(runner->stdin_file_fd, 0, SEEK_END) > (off_t)FRAME_BYTES_MAX)
        (void)!ftruncate(runner->stdin_file_fd, 0);
    runner->ended.kind = REPORT_ENDED;
    report_send(runner->agent_fd, &runner->ended);
}

/* The runner gives up its rights first, so that it reads only what the job could. */
static void collection_serve(struct runner *runner)
{
    struct report report = {.kind = REPORT_COLLECTED};
    struct order order;

    while (packet_receive(runner->agent_fd, &order, sizeof(order), NULL, 0) == 0) {
        if (order.kind != ORDER_COLLECT)
            continue;
        if (confine_begin(runner->sandbox.host, &report.failure) < 0 ||
            confine_finish(runner->sandbox.host, &report.failure) < 0 ||
            collect_files(runner->fds) < 0)
            return;
        fds_release(runner->fds, JOB_FD_COUNT);
        report_send(runner->agent_fd, &report);
    }
}

void runner_main(const struct host *host, int agent_fd)
{
    struct runner runner = {.agent_fd = agent_fd, .stdin_file_fd = -1, .cell_stream_fd = -1};
    struct report ready = {.kind = REPORT_FAILED};

    signal(SIGCHLD, SIG_DFL);
    sandbox_init(&runner.sandbox, host, 0);
    if (steps_perform(parking_steps, &runner, &ready.failure) == 0)
        ready.kind = REPORT_READY;
    if (report_send(agent_fd, &ready) < 0 || ready.kind != REPORT_READY ||
        packet_receive(agent_fd, &runner.start, sizeof(runner.start), runner.fds, JOB_FD_COUNT) < 0)
        _exit(EXIT_FAILURE);

    job_run(&runner);
    collection_serve(&runner);
    if (!text_is_empty(runner.start.order.own_path))
        tree_remove(AT_FDCWD, runner.start.order.own_path);
    _exit(EXIT_SUCCESS);
}
