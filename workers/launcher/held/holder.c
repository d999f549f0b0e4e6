#include "workers/launcher/held/holder.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/arena.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/cgroup_files.h"
#include "workers/launcher/cgroup_leaf.h"
#include "workers/launcher/grafts.h"
#include "workers/launcher/held/keeper.h"
#include "workers/launcher/held/monitor.h"
#include "workers/launcher/host/user_map.h"
#include "workers/launcher/lane.h"
#include "workers/launcher/step.h"

#define NAMESPACES \
    (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWNET)

static int cgroup_prepare(struct host *host)
{
    struct holding *holding = host->holding;
    int status = cgroup_leaf_open(&holding->cgroup);

    if (status == 0)
        status = cgroup_leaf_limit(&holding->cgroup, &holding->limits);
    return status < 0 ? status : cgroup_files_branch(&holding->cgroup.files, &host->cgroups);
}

/* The keeper waits for a packet on `go_fd`, and exits if that is closed first. */
static int keeper_monitor(const struct host *host, const struct order *hold, pid_t pid,
                          int folder_fd, int requests_fd, int go_fd, struct failure *failure)
{
    struct monitor *monitor = NULL;

    if (failure_note(failure, user_map_apply_to_keeper(&host->users, pid),
                     "map users in a user namespace", NULL) < 0 ||
        failure_note(failure, monitor_new(pid, folder_fd, requests_fd, &hold->disk_terms, &monitor),
                     "watch the sandbox's disk", NULL) < 0)
        return -ECANCELED;
    if (packet_send(go_fd, "", 1, NULL, 0) == 0)
        monitor_serve(monitor);
    monitor_free(monitor);
    return 0;
}

/* Returns when the keeper, and so every process of the sandbox, has ended. */
static int keeper_run(struct host *host, const struct order *hold, const int fds[HOLD_FD_COUNT],
                      struct failure *failure)
{
    __attribute__((cleanup(grafts_done))) struct grafts grafts;
    AUTO_FD int go_fd = -1;
    AUTO_FD int keeper_go_fd = -1;
    AUTO_FD int requests_fd = -1;

    if (grafts_init(&grafts, host, HELD_LANE_NUMBER, failure) < 0 ||
        failure_note(failure, cgroup_prepare(host), "make the sandbox's cgroup", NULL) < 0 ||
        failure_note(failure, packet_pair(&go_fd, &keeper_go_fd), "make a socket", NULL) < 0 ||
        failure_note(failure, packet_pair(&requests_fd, &host->holding->monitor_fd),
                     "make a socket", NULL) < 0)
        return -ECANCELED;

    pid_t pid = (pid_t)syscall(SYS_clone, NAMESPACES | SIGCHLD, 0, 0, 0, 0);
    if (pid < 0)
        return failure_note(failure, errno_status(pid), "make a user namespace", NULL);
    if (pid == 0) {
        fd_release(&go_fd);
        fd_release(&requests_fd);
        close(fds[HOLD_FD_FOLDER]);
        parent_await(keeper_go_fd, fds[HOLD_FD_WORKER]);
        keeper_main(host, &grafts, hold, fds[HOLD_FD_WORKER]);
    }

    grafts_done(&grafts);
    int status = keeper_monitor(host, hold, pid, fds[HOLD_FD_FOLDER], requests_fd, go_fd, failure);
    fd_release(&go_fd);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return status;
}

/* It has the keeper's socket too, so the worker sees that close only when all is cleared up. */
static _Noreturn void warden_main(const struct host *shared, const struct order *hold,
                                  int fds[HOLD_FD_COUNT])
{
    struct report failed = {.kind = REPORT_FAILED};
    struct holding holding = {.limits = hold->limits, .first_cpu = (unsigned)getpid()};
    struct host host = *shared;

    signal(SIGCHLD, SIG_DFL);
    host.holding = &holding;
    host.layout = grafts_read_layout(fds[HOLD_FD_LAYOUT], arena_new());
    fd_release(&fds[HOLD_FD_LAYOUT]);
    cgroup_leaf_init(&holding.cgroup, &shared->cgroups);
    if (host.layout != NULL)
        user_map_adopt_layout(&host.users, host.layout, grafts_write_host(host.layout));

    if (host.layout != NULL && keeper_run(&host, hold, fds, &failed.failure) < 0)
        report_send(fds[HOLD_FD_WORKER], &failed);
    cgroup_files_remove_all(&holding.cgroup.files);
    _exit(EXIT_SUCCESS);
}

void holder_serve(const struct host *host, int worker_fd, struct report *failed)
{
    struct order hold;
    int fds[HOLD_FD_COUNT];

    /* Wardens then need no reaping, and wait still returns when the last has gone. */
    signal(SIGCHLD, SIG_IGN);

    while (packet_receive(worker_fd, &hold, sizeof(hold), fds, HOLD_FD_COUNT) == 0) {
        if (failed != NULL) {
            report_send(fds[HOLD_FD_WORKER], failed);
        } else if (fork() == 0) {
            close(worker_fd);
            warden_main(host, &hold, fds);
        }
        fds_release(fds, HOLD_FD_COUNT);
    }
}
