#include "workers/io/input_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/memory.h"

/* A process that outlives its job may keep this much input, which is what a pipe would hold. */
#define KEPT_BYTES_MAX (64 * KIB)

int input_file_open(Bytes first, Bytes rest, int *ret_worker_fd, int *ret_job_fd)
{
    int fd = *ret_worker_fd = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int status = fd < 0 ? errno_status(fd) : fd_write_all(fd, first.data, first.len);
    char path[32];

    if (status == 0)
        status = fd_write_all(fd, rest.data, rest.len);
    if (status < 0)
        return status;

    /* The job may run as another user, and "cat /dev/stdin" opens the file again by its name. */
    if (fchmod(fd, 0444) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return errno_status(-1);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    *ret_job_fd = open(path, O_RDONLY | O_CLOEXEC);
    return errno_status(*ret_job_fd);
}

/* The file's memory is charged to the worker. It is emptied, so that the processes which jobs leave
 * in a held sandbox cannot pile up memory outside their limit. */
void input_file_close(int *worker_fd)
{
    struct stat facts;

    if (*worker_fd >= 0 && fstat(*worker_fd, &facts) == 0 && (size_t)facts.st_size > KEPT_BYTES_MAX)
        TEMP_FAILURE_RETRY(ftruncate(*worker_fd, 0));
    fd_release(worker_fd);
}
