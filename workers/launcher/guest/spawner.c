#include "workers/launcher/guest/spawner.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/guest/runner.h"

/* The standard descriptors are filled, so that none of a job's can take their numbers. */
static void descriptors_reset(int kept_fd)
{
    if (descriptors_close_except(kept_fd) < 0)
        _exit(EXIT_FAILURE);
    for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++)
        open("/dev/null", O_RDWR | O_CLOEXEC);
}

static int runner_fork(const struct host *host, int agent_fd)
{
    pid_t pid = fork();

    if (pid == 0) {
        descriptors_reset(agent_fd);
        runner_main(host, agent_fd);
    }
    return errno_status(pid);
}

/* It inherits the agent's setting that SIGCHLD is ignored, so its children need no reaping. gVisor
 * does not shield it from the signals of an image's root, so it and the runners block those. */
static _Noreturn void spawner_main(const struct host *host, int agent_fd)
{
    int status = errno_status(mount("proc", "/proc", "proc", MS_NOSUID | MS_NOEXEC, NULL));
    char unused = 0;
    int runner_fd = -1;
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    descriptors_reset(agent_fd);
    while (packet_send(agent_fd, &status, sizeof(status), NULL, 0) == 0 &&
           packet_receive(agent_fd, &unused, 1, &runner_fd, 1) == 0) {
        status = runner_fork(host, runner_fd);
        fd_release(&runner_fd);
    }
    _exit(EXIT_SUCCESS);
}

static int answer_await(int spawner_fd)
{
    int answer = 0;
    int status = packet_receive(spawner_fd, &answer, sizeof(answer), NULL, 0);

    return status < 0 ? status : answer;
}

int spawner_start(const struct host *host, int *ret_fd)
{
    AUTO_FD int far_fd = -1;
    int status = packet_pair(ret_fd, &far_fd);

    if (status < 0)
        return status;

    /* After unshare, the agent could no longer start runners in its own namespace. */
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
    if (pid == 0)
        spawner_main(host, far_fd);
    status = errno_status(pid);
    fd_release(&far_fd);
    return status < 0 ? status : answer_await(*ret_fd);
}

int spawner_run(const struct host *host, int spawner_fd, int agent_fd)
{
    if (spawner_fd < 0)
        return runner_fork(host, agent_fd);

    int status = packet_send(spawner_fd, "", 1, &agent_fd, 1);
    return status < 0 ? status : answer_await(spawner_fd);
}
