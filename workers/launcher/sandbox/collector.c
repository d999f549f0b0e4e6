#include "workers/launcher/sandbox/collector.h"

#include <sched.h>
#include <signal.h>

#include "base/child.h"
#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/files/collect.h"
#include "workers/launcher/sandbox/confine.h"

static int sandbox_enter(const struct sandbox *sandbox)
{
    if (!host_makes_namespaces(sandbox->host))
        return 0;
    if (setns(sandbox->mounts_fd, CLONE_NEWNS) < 0)
        return errno_status(-1);
    return user_join(sandbox->host, sandbox->users_fd);
}

/* The descriptors come in a packet, so that the process can first close all of the executor's.
 * It sends a packet back only if it has succeeded. */
static _Noreturn void collector_main(const struct sandbox *sandbox, int executor_fd)
{
    struct failure unused;
    int fds[JOB_FD_COUNT];
    char nothing = 0;

    if (sandbox_enter(sandbox) == 0 && descriptors_close_except(executor_fd) == 0 &&
        confine_begin(sandbox->host, &unused) == 0 && confine_finish(sandbox->host, &unused) == 0 &&
        packet_receive(executor_fd, &nothing, 1, fds, JOB_FD_COUNT) == 0 && collect_files(fds) == 0)
        packet_send(executor_fd, "", 1, NULL, 0);
    _exit(EXIT_SUCCESS);
}

int collector_start(struct collector *collector, const struct sandbox *sandbox,
                    const int fds[JOB_FD_COUNT])
{
    AUTO_FD int own_fd = -1;
    AUTO_FD int executor_fd = -1;
    int status = packet_pair(&own_fd, &executor_fd);

    if (status == 0)
        status = packet_send(own_fd, "", 1, fds, JOB_FD_COUNT);
    if (status < 0)
        return status;

    pid_t pid = fork();
    if (pid == 0)
        collector_main(sandbox, executor_fd);
    if (pid > 0)
        *collector = (struct collector){pid, TAKE_FD(own_fd)};
    return errno_status(pid);
}

bool collector_finish(struct collector *collector)
{
    AUTO_FD int fd = TAKE_FD(collector->fd);
    char nothing = 0;

    kill(collector->pid, SIGKILL);
    child_await(collector->pid);
    return packet_receive(fd, &nothing, 1, NULL, 0) == 0;
}
