#include "workers/io/pipe.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"

int shared_file_open(const char *name, int *ret_worker_fd, int *ret_job_fd)
{
    *ret_worker_fd = memfd_create(name, MFD_CLOEXEC);
    *ret_job_fd = fcntl(*ret_worker_fd, F_DUPFD_CLOEXEC, 0);
    return *ret_job_fd < 0 ? -EMFILE : 0;
}

int pipe_open(enum pipe_direction direction, int *ret_worker_fd, int *ret_job_fd)
{
    int fds[2];

    if (pipe2(fds, O_CLOEXEC) < 0)
        return errno_status(-1);
    AUTO_FD int worker_fd = fds[direction == PIPE_TO_JOB];
    AUTO_FD int job_fd = fds[direction != PIPE_TO_JOB];

    /* The job may run as another user, and "echo > /dev/stderr" opens the pipe again by its
     * name. */
    if (fchmod(job_fd, direction == PIPE_TO_JOB ? 0444 : 0222) < 0 ||
        fcntl(worker_fd, F_SETFL, O_NONBLOCK) < 0)
        return errno_status(-1);
    *ret_worker_fd = TAKE_FD(worker_fd);
    *ret_job_fd = TAKE_FD(job_fd);
    return 0;
}
