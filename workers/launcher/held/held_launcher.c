#include "workers/launcher/held/held_launcher.h"
#include "workers/launcher/disk/disk_watch.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/arena.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/cgroup/cgroup_files.h"
#include "workers/launcher/cgroup/cgroup_leaf.h"
#include "workers/launcher/executor/executor.h"
#include "workers/launcher/gvisor/holding.h"
#include "workers/launcher/held/held_init.h"
#include "workers/launcher/held/monitor.h"
#include "workers/launcher/host/user_map.h"
#include "workers/launcher/mounts/bind_mounts.h"
#include "workers/launcher/protocol/step.h"

#define NAMESPACES \
    (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWNET)

static int cgroup_prepare(struct host *host)
{
    struct held_context *held = host->held;
    int status = cgroup_leaf_open(&held->cgroup);

    if (status == 0)
        status = cgroup_leaf_limit(&held->cgroup, &held->limits);
    return status < 0 ? status : cgroup_files_branch(&held->cgroup.files, &host->cgroups);
}

/* Forks the sandbox's init process into new namespaces. There it returns 0 once a packet has come
 * on `go_fd`, and exits if that is closed first. */
static pid_t init_fork(int worker_fd, int *ret_go_fd, struct failure *failure)
{
    AUTO_FD int far_fd = -1;

    if (failure_note(failure, packet_pair(ret_go_fd, &far_fd), "make a socket", NULL) < 0)
        return -1;

    pid_t pid = (pid_t)syscall(SYS_clone, NAMESPACES | SIGCHLD, 0, 0, 0, 0);
    if (pid < 0)
        failure_note(failure, errno_status(pid), "make a user namespace", NULL);
    if (pid == 0) {
        fd_release(ret_go_fd);
        parent_await(TAKE_FD(far_fd), worker_fd);
    }
    return pid;
}

static int held_init_monitor(const struct host *host, const struct order *hold, pid_t pid,
                             const int fds[HOLD_FD_COUNT], int requests_fd, int go_fd,
                             struct failure *failure)
{
    struct monitor *monitor = NULL;

    if (failure_note(failure, user_map_apply_to_held_init(&host->users, pid),
                     "map users in a user namespace", NULL) < 0 ||
        failure_note(
            failure,
            monitor_new(pid, fds[HOLD_FD_FOLDER], requests_fd, &hold->disk_parameters, &monitor),
            "watch the sandbox's disk", NULL) < 0)
        return -ECANCELED;
    if (packet_send(go_fd, "", 1, NULL, 0) == 0)
        monitor_serve(monitor, fds[HOLD_FD_WORKER]);
    monitor_free(monitor);
    return 0;
}

/* Returns when the init process, and so every process of the sandbox, has ended. */
static int held_init_run(struct host *host, const struct order *hold, const int fds[HOLD_FD_COUNT],
                         struct failure *failure)
{
    __attribute__((cleanup(bind_mounts_done))) struct bind_mounts bind_mounts;
    AUTO_FD int go_fd = -1;
    AUTO_FD int requests_fd = -1;

    if (bind_mounts_init(&bind_mounts, host, HELD_EXECUTOR_NUMBER, failure) < 0 ||
        failure_note(failure, cgroup_prepare(host), "make the sandbox's cgroup", NULL) < 0 ||
        failure_note(failure, packet_pair(&requests_fd, &host->held->monitor_fd), "make a socket",
                     NULL) < 0)
        return -ECANCELED;

    pid_t pid = init_fork(fds[HOLD_FD_WORKER], &go_fd, failure);
    if (pid < 0)
        return -ECANCELED;
    if (pid == 0) {
        fd_release(&requests_fd);
        close(fds[HOLD_FD_FOLDER]);
        held_init_main(host, &bind_mounts, hold, fds[HOLD_FD_WORKER]);
    }

    bind_mounts_done(&bind_mounts);
    int status = held_init_monitor(host, hold, pid, fds, requests_fd, go_fd, failure);
    fd_release(&go_fd);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return status;
}

/* A gVisor sandbox's supervisor does the work of both the init process and the monitor. */
static int supervisor_run(const struct host *host, const struct order *hold,
                          const int fds[HOLD_FD_COUNT], struct failure *failure)
{
    __attribute__((cleanup(bind_mounts_done))) struct bind_mounts bind_mounts;
    struct report failed = {.kind = REPORT_FAILED};
    AUTO_FD int go_fd = -1;

    if (bind_mounts_init(&bind_mounts, host, HELD_EXECUTOR_NUMBER, failure) < 0)
        return -ECANCELED;

    pid_t pid = init_fork(fds[HOLD_FD_WORKER], &go_fd, failure);
    if (pid < 0)
        return -ECANCELED;
    if (pid == 0) {
        if (bind_mounts_enter_root(&bind_mounts, host, &failed.failure) == 0)
            holding_serve(host, hold, fds[HOLD_FD_WORKER], fds[HOLD_FD_FOLDER]);
        report_send(fds[HOLD_FD_WORKER], &failed);
        _exit(EXIT_FAILURE);
    }

    bind_mounts_done(&bind_mounts);
    disk_watch_raise_priority(pid);
    int status = user_map_apply_to_held_init(&host->users, pid);
    if (status == 0)
        status = packet_send(go_fd, "", 1, NULL, 0);
    fd_release(&go_fd);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return failure_note(failure, status, "map users in a user namespace", NULL);
}

static int sandbox_run(struct host *host, const struct order *hold, const int fds[HOLD_FD_COUNT],
                       struct failure *failure)
{
    return host->layout->gvisor != NULL ? supervisor_run(host, hold, fds, failure)
                                        : held_init_run(host, hold, fds, failure);
}

/* The monitor keeps a copy of the init process's socket, so the worker sees that close only after
 * the monitor has cleaned up. */
static _Noreturn void monitor_main(const struct host *shared, const struct order *hold,
                                   int fds[HOLD_FD_COUNT])
{
    struct report failed = {.kind = REPORT_FAILED};
    struct held_context held = {.limits = hold->limits, .first_cpu = (unsigned)getpid()};
    struct host host = *shared;

    signal(SIGCHLD, SIG_DFL);
    host.held = &held;
    host.layout = bind_mounts_read_layout(fds[HOLD_FD_LAYOUT], arena_new());
    fd_release(&fds[HOLD_FD_LAYOUT]);
    cgroup_leaf_init(&held.cgroup, &shared->cgroups);
    if (host.layout != NULL)
        user_map_adopt_layout(&host.users, host.layout, bind_mounts_write_host(host.layout));

    if (host.layout != NULL && sandbox_run(&host, hold, fds, &failed.failure) < 0)
        report_send(fds[HOLD_FD_WORKER], &failed);
    cgroup_files_remove_all(&held.cgroup.files);
    _exit(EXIT_SUCCESS);
}

void held_launcher_serve(const struct host *host, int worker_fd, struct report *failed)
{
    struct order hold;
    int fds[HOLD_FD_COUNT];

    /* With SIGCHLD ignored, monitors need no reaping, and wait still returns when the last one has
     * exited. */
    signal(SIGCHLD, SIG_IGN);

    while (packet_receive(worker_fd, &hold, sizeof(hold), fds, HOLD_FD_COUNT) == 0) {
        if (failed != NULL) {
            report_send(fds[HOLD_FD_WORKER], failed);
        } else if (fork() == 0) {
            close(worker_fd);
            monitor_main(host, &hold, fds);
        }
        fds_release(fds, HOLD_FD_COUNT);
    }
}
