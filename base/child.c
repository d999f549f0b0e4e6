#include "base/child.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

void child_exit(int status)
{
    _exit(-status);
}

int child_await(pid_t pid)
{
    int wait_status = 0;

    if (TEMP_FAILURE_RETRY(waitpid(pid, &wait_status, 0)) < 0)
        return errno_status(-1);
    return WIFEXITED(wait_status) ? -WEXITSTATUS(wait_status) : -EINTR;
}

int child_run(int (*work)(void *context), void *context)
{
    pid_t pid = fork();

    if (pid == 0)
        child_exit(work(context));
    return pid < 0 ? errno_status(pid) : child_await(pid);
}
