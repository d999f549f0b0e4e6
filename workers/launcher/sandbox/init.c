#include "workers/launcher/sandbox/init.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/memory.h"
#include "workers/launcher/process/process_tree.h"
#include "workers/launcher/sandbox/confine.h"

/* Init keeps its capabilities in the jobs' user namespace. That stops a job, which has none, from
 * tracing init or changing its scheduling. */
static int init_protect(const struct host *host, int users_fd, int question_fd, int answer_fd)
{
    int status = user_join(host, users_fd);

    if (status < 0)
        return status;
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || dup2(question_fd, STDIN_FILENO) < 0 ||
        dup2(answer_fd, STDOUT_FILENO) < 0)
        return errno_status(-1);
    return errno_status(close_range(STDERR_FILENO, ~0U, 0));
}

/* The last field of /proc/loadavg is the pid that the reader's namespace gave out last. */
static bool pids_are_unused(int loadavg_fd)
{
    char text[128] = "";
    const char *last = fd_peek(loadavg_fd, text, sizeof(text)) == 0 ? strrchr(text, ' ') : NULL;

    return last != NULL && strtol(last, NULL, 10) == ENTRY_PID;
}

/* Init answers each question with the status 0, or else by exiting. */
static _Noreturn void init_serve(void)
{
    int loadavg_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
    struct pollfd waited[] = {{STDIN_FILENO, POLLIN}, {process_tree_listen(), POLLIN}};
    int status = errno_status(waited[1].fd);
    char question = 0;

    while (fd_write_all(STDOUT_FILENO, &status, sizeof(status)) == 0 && status == 0) {
        while (poll(waited, COUNT_OF(waited), -1) < 0 || waited[0].revents == 0) {
            process_tree_acknowledge(waited[1].fd);
            while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
                continue;
        }
        if (read(STDIN_FILENO, &question, 1) != 1 || !pids_are_unused(loadavg_fd))
            break;
    }
    _exit(EXIT_SUCCESS);
}

static int answer_await(const struct init *init)
{
    int status = 0;

    return read(init->answer_fd, &status, sizeof(status)) == sizeof(status) ? status : -EPIPE;
}

static int init_fork(struct init *init, const struct host *host, int users_fd)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return errno_status(-1);
    AUTO_FD int question_fd = ends[0];
    init->question_fd = ends[1];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return errno_status(-1);
    AUTO_FD int answer_fd = ends[1];
    init->answer_fd = ends[0];

    pid_t pid = fork();
    if (pid == 0) {
        int status = init_protect(host, users_fd, question_fd, answer_fd);

        if (status == 0)
            init_serve();
        fd_write_all(answer_fd, &status, sizeof(status));
        _exit(EXIT_FAILURE);
    }
    if (pid < 0)
        return errno_status(pid);
    init->pid = pid;
    init->namespace_fd = open("/proc/self/ns/pid_for_children", O_RDONLY | O_CLOEXEC);
    return errno_status(init->namespace_fd);
}

/* Makes the executor's further children start in its own pid namespace again. Otherwise its helpers
 * would run among a job's processes, so it cannot go on if this fails. */
static void namespace_leave(const struct init *init)
{
    if (setns(init->own_namespace_fd, CLONE_NEWPID) < 0)
        _exit(EXIT_FAILURE);
}

int init_start(struct init *init, const struct host *host, int users_fd)
{
    init->own_namespace_fd = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    if (init->own_namespace_fd < 0 || unshare(CLONE_NEWPID) < 0)
        return errno_status(-1);

    int status = init_fork(init, host, users_fd);
    namespace_leave(init);
    return status < 0 ? status : answer_await(init);
}

/* Asking for a pid does not move the kernel's record of the last one. So every job finds that at
 * ENTRY_PID, whether or not it is the first in the namespace. */
pid_t init_fork_entry(struct init *init, const struct cgroup_leaf *cgroup, uint64_t clone_flags)
{
    if (setns(init->namespace_fd, CLONE_NEWPID) < 0)
        return -1;

    pid_t pid = cgroup_leaf_fork(cgroup, clone_flags, TAKE(init->has_forked, true) ? ENTRY_PID : 0);
    if (pid != 0)
        namespace_leave(init);
    return pid;
}

/* The executor is pid 1 of its own namespace, so a broken pipe does not kill it. */
bool init_is_unused(const struct init *init)
{
    return init->pid != 0 && write(init->question_fd, "?", 1) == 1 && answer_await(init) == 0;
}

bool init_has_died(const struct init *init)
{
    return init->pid != 0 && fd_await_readable(init->answer_fd, 0);
}

void init_kill(const struct init *init)
{
    if (init->pid != 0)
        kill(init->pid, SIGKILL);
}

/* Init can be reaped only after every other process in its namespace. */
void init_end(struct init *init)
{
    init_kill(init);
    while (init->pid != 0 && TEMP_FAILURE_RETRY(waitpid(-1, NULL, __WALL)) > 0)
        continue;
    fd_release(&init->namespace_fd);
    fd_release(&init->own_namespace_fd);
    fd_release(&init->question_fd);
    fd_release(&init->answer_fd);
    *init = INIT_NONE;
}
