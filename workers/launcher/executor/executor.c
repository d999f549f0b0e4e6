#include "workers/launcher/executor/executor.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/packet.h"
#include "base/program.h"
#include "workers/launcher/gvisor/one_shot.h"
#include "workers/launcher/mounts/bind_mounts.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/confine.h"
#include "workers/launcher/sandbox/watch.h"

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS)
#define REBUILD_PAUSE_MS 1000
#define REAP_INTERVAL_MS 10000

/* Jobs inherit the executor's signal settings, so they are reset to the defaults. */
static void signals_reset(void)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
}

void parent_await(int go_fd, int worker_fd)
{
    struct report failed = {.kind = REPORT_FAILED};
    char go = 0;
    int status = errno_status(prctl(PR_SET_PDEATHSIG, SIGKILL));

    if (failure_note(&failed.failure, status, "tie a process to the launcher", NULL) < 0)
        report_send(worker_fd, &failed);

    /* If the parent died before we asked to die with it, this receive fails. */
    if (packet_receive(go_fd, &go, sizeof(go), NULL, 0) < 0 || status < 0)
        _exit(EXIT_SANDGATE);
    close(go_fd);
    umask(0);
}

static int executor_prepare(const struct host *host, struct bind_mounts *bind_mounts,
                            struct failure *failure)
{
    if (host->features.is_unconfined)
        return 0;
    if (bind_mounts_enter_root(bind_mounts, host, failure) < 0)
        return -ECANCELED;
    /* runsc needs calls that the filter lacks, and loads filters of its own. */
    if (host->layout->gvisor != NULL)
        return 0;
    return failure_note(failure, confine_executor(host), "load the seccomp filter", NULL);
}

/* Orders for a job that has already ended may still be on their way, and are dropped here. */
static int start_await(int worker_fd, struct order *order, int fds[JOB_FD_COUNT])
{
    int status;

    do {
        status = packet_receive(worker_fd, order, sizeof(*order), fds, JOB_FD_COUNT);
    } while (status == 0 && order->kind != ORDER_START);
    return status;
}

static int job_serve(struct sandbox *sandbox, int worker_fd)
{
    struct report report = {
        .kind = REPORT_READY,
        .features = sandbox->host->features,
        .failure = sandbox->host->cgroup_failure,
    };
    struct order order = {0};
    int fds[JOB_FD_COUNT];
    int status = report_send(worker_fd, &report);

    if (status == 0)
        status = start_await(worker_fd, &order, fds);
    if (status < 0)
        return status;
    pid_t process_id = host_makes_namespaces(sandbox->host) ? ENTRY_PID : sandbox->entry_pid;
    if (order.reports_process_id)
        report_send(worker_fd, &(struct report){REPORT_PROCESS, .process_id = process_id});
    watch_job(sandbox, worker_fd, &order, fds, &report);
    /* The report is sent before the sandbox is torn down, and we yield the processor, so that the
     * worker does not wait for the teardown. */
    status = report_send(worker_fd, &report);
    sched_yield();
    return status;
}

static int failure_serve(int worker_fd, struct report *report)
{
    int status = report_send(worker_fd, report);

    /* The failure may be temporary, like a shortage of memory, so we try again after a pause. Only
     * a hang-up ends the pause early. */
    poll(&(struct pollfd){.fd = worker_fd}, 1, REBUILD_PAUSE_MS);
    return status;
}

void executor_serve(const struct host *host, unsigned number, int worker_fd)
{
    struct report failed = {.kind = REPORT_FAILED};
    struct sandbox sandbox;
    int status = 0;

    if (host->layout->gvisor != NULL)
        one_shot_serve(host, worker_fd);
    signals_reset();
    sandbox_init(&sandbox, host, number);
    /* When the executor exits, a job's leftover processes pass to the held sandbox's init. */
    while (status == 0 && !sandbox.has_leftovers) {
        if (sandbox_build(&sandbox, &failed.failure) == 0)
            status = job_serve(&sandbox, worker_fd);
        else
            status = failure_serve(worker_fd, &failed);
        sandbox_destroy(&sandbox);
    }
    cgroup_files_remove_all(&sandbox.cgroup.files);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void executor_main(const struct host *host, struct bind_mounts *bind_mounts,
                                    unsigned number, int worker_fd)
{
    struct report failed = {.kind = REPORT_FAILED};

    if (executor_prepare(host, bind_mounts, &failed.failure) == 0)
        executor_serve(host, number, worker_fd);
    report_send(worker_fd, &failed);
    _exit(EXIT_SUCCESS);
}

static int orders_fd(const struct host *host)
{
    return PROGRAM_FIRST_FD + (int)host->executor_count;
}

int executor_start(const struct host *host, unsigned number, int worker_fd, struct failure *failure)
{
    AUTO_FD int go_fd = -1;
    AUTO_FD int executor_go_fd = -1;
    __attribute__((cleanup(bind_mounts_done))) struct bind_mounts bind_mounts;

    if (bind_mounts_init(&bind_mounts, host, number, failure) < 0)
        return -ECANCELED;

    int status = packet_pair(&go_fd, &executor_go_fd);
    if (status < 0)
        return failure_note(failure, status, "make a socket", NULL);

    bool is_unconfined = host->features.is_unconfined;
    pid_t pid =
        is_unconfined ? fork() : (pid_t)syscall(SYS_clone, NAMESPACES | SIGCHLD, 0, 0, 0, 0);
    if (pid < 0)
        return failure_note(failure, errno_status(pid), "make a user namespace", NULL);
    if (pid == 0) {
        /* The child closes the sockets of the executors that come after it. */
        for (unsigned later = number + 1; later < host->executor_count; later++)
            close(PROGRAM_FIRST_FD + (int)later);
        close(orders_fd(host));
        fd_release(&go_fd);
        parent_await(executor_go_fd, worker_fd);
        executor_main(host, &bind_mounts, number, worker_fd);
    }

    status = is_unconfined ? 0 : user_map_apply_to_executor(&host->users, number, pid);
    if (status == 0)
        status = packet_send(go_fd, "", 1, NULL, 0);
    return failure_note(failure, status, "map users in a user namespace", NULL);
}

/* Returns false once the worker has hung up. */
static bool executor_order_obey(const struct host *host)
{
    struct report failed = {.kind = REPORT_FAILED};
    AUTO_FD int worker_fd = -1;
    struct order order;

    if (packet_receive(orders_fd(host), &order, sizeof(order), &worker_fd, 1) < 0)
        return false;
    if (worker_fd < 0 || order.executor_number < host->executor_count ||
        order.executor_number >= EXECUTORS_MAX)
        return true;

    if (executor_start(host, order.executor_number, worker_fd, &failed.failure) < 0)
        report_send(worker_fd, &failed);
    return true;
}

void executor_orders_serve(const struct host *host)
{
    while (!fd_await_readable(orders_fd(host), REAP_INTERVAL_MS) || executor_order_obey(host))
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
}
