#include "workers/linux/reaper.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/program.h"

static void on_ended_or_overdue(int pid_fd, short what, void *loop)
{
    siginfo_t ended;

    if (!(what & EV_READ)) {
        syscall(SYS_pidfd_send_signal, pid_fd, SIGKILL, NULL, 0);
        if (event_base_once(loop, pid_fd, EV_READ, on_ended_or_overdue, loop, NULL) == 0)
            return;
    }
    waitid(P_PIDFD, (id_t)pid_fd, &ended, WEXITED | WNOHANG);
    close(pid_fd);
}

void reaper_adopt(struct event_base *loop, pid_t pid, int timeout_ms)
{
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);

    if (pid_fd >= 0 &&
        event_base_once(loop, pid_fd, EV_READ, on_ended_or_overdue, loop, &timeout) == 0)
        return;

    /* Without a pidfd we cannot wait for the child on the loop, so it is killed at once. */
    fd_release(&pid_fd);
    kill(pid, SIGKILL);
    program_reap(pid, 0);
}
