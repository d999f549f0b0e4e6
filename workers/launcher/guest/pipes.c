#include "workers/launcher/guest/pipes.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "workers/launcher/guest/used_files.h"

/* Only its owner can open one of gVisor's pipes again, as through /dev/stdout. So an output is a
 * named pipe, which can have any mode. */
static int output_pipe_open(const struct pipes *pipes, int ends[2])
{
    if (mkfifoat(pipes->folder_fd, OUTPUT_PIPE_NAME, DEFFILEMODE) < 0)
        return -errno;
    ends[0] = openat(pipes->folder_fd, OUTPUT_PIPE_NAME, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ends[1] = ends[0] >= 0 ? openat(pipes->folder_fd, OUTPUT_PIPE_NAME, O_WRONLY | O_CLOEXEC) : -1;

    int status = errno_status(ends[1]);
    unlinkat(pipes->folder_fd, OUTPUT_PIPE_NAME, 0);
    if (status < 0)
        fd_release(&ends[0]);
    return status;
}

/* Opening a named pipe would block once its writer has gone, so the input is not one. */
static int input_pipe_open(const struct pipes *pipes, int ends[2])
{
    int status = errno_status(seteuid(pipes->job_user) < 0 ? -1 : pipe2(ends, O_CLOEXEC));

    if (seteuid(0) < 0)
        _exit(EXIT_FAILURE);
    return status;
}

static int pipe_open(const struct pipes *pipes, enum job_fd fd, int ends[2])
{
    if (fd > JOB_FD_STDERR)
        return errno_status(pipe2(ends, O_CLOEXEC));
    return fd == JOB_FD_STDIN ? input_pipe_open(pipes, ends) : output_pipe_open(pipes, ends);
}

int pipes_open(const struct pipes *pipes, uint32_t id, uint32_t mask, int far_fds[JOB_FD_COUNT])
{
    for (enum job_fd fd = 0; fd < JOB_FD_COUNT; fd++) {
        bool is_input = job_fd_is_input(fd);
        int ends[2] = {-1, -1};

        if (!(mask >> fd & 1))
            continue;

        int status = pipe_open(pipes, fd, ends);
        if (status < 0)
            return status;
        far_fds[fd] = ends[!is_input];
        stream_add(pipes->tunnel, STREAM_ID(id, fd), ends[is_input], !is_input,
                   is_input ? UINT64_MAX : 0);
    }
    return 0;
}
