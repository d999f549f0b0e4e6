#include "clients/command/interrupts.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/file.h"

static sigset_t interrupts_handled(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action;
    sigset_t heeded;

    sigemptyset(&heeded);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&heeded, numbers[i]);
    return heeded;
}

int interrupts_open(int *ret_fd, struct error *error)
{
    sigset_t heeded = interrupts_handled();
    int fd = signalfd(-1, &heeded, SFD_CLOEXEC | SFD_NONBLOCK);

    if (fd < 0)
        return error_set(error, ERROR_START_FAILED, "the client", strerror(errno));

    pthread_sigmask(SIG_BLOCK, &heeded, NULL);
    *ret_fd = fd;
    return 0;
}

void interrupts_release(void)
{
    sigset_t heeded = interrupts_handled();

    pthread_sigmask(SIG_UNBLOCK, &heeded, NULL);
}

int interrupts_take(int fd)
{
    struct signalfd_siginfo heard;

    if (read(fd, &heard, sizeof(heard)) < 0)
        return 0;

    interrupts_release();
    return (int)heard.ssi_signo;
}

int interrupts_write_all(int interrupt_fd, int fd, const void *bytes, size_t size)
{
    struct pollfd fds[] = {{fd, POLLOUT, 0}, {interrupt_fd, POLLIN, 0}};
    struct stat facts;
    int status = 0;

    if (fstat(fd, &facts) == 0 && S_ISREG(facts.st_mode))
        return fd_write_all(fd, bytes, size);

    for (size_t done = 0; status == 0 && done < size;) {
        struct iovec rest = {(char *)bytes + done, size - done};
        ssize_t written = pwritev2(fd, &rest, 1, -1, RWF_NOWAIT);

        if (written > 0) {
            done += (size_t)written;
            continue;
        }

        bool is_full = errno == EAGAIN;
        TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1));
        if (fds[0].revents == 0)
            return -EINTR;

        /* Older kernels and terminals do not support RWF_NOWAIT. A descriptor that is ready accepts
         * PIPE_BUF bytes without blocking. */
        if (!is_full || fds[0].revents != POLLOUT) {
            status = fd_write_all(fd, rest.iov_base, MIN(rest.iov_len, PIPE_BUF));
            done += MIN(rest.iov_len, PIPE_BUF);
        }
    }
    return status;
}
