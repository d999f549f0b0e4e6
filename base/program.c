#include "base/program.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "base/file.h"
#include "base/memory.h"

void program_init(void)
{
    for (int fd = 0; fd < PROGRAM_FIRST_FD; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_SANDGATE);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);

    /* Without these settings, malloc would map new pages for each chunk of a stream, which costs
     * more than copying the chunk. */
    mallopt(M_MMAP_THRESHOLD, (int)(8 * MIB));
    mallopt(M_TRIM_THRESHOLD, (int)(16 * MIB));
}

char *program_path(const char *name)
{
    char own[PATH_MAX] = "";
    char *slash = readlink("/proc/self/exe", own, sizeof(own) - 1) > 0 ? strrchr(own, '/') : NULL;

    if (slash == NULL)
        return string_copy(name);
    *slash = '\0';
    return string_format("%s/%s", own, name);
}

static void descriptors_arrange(posix_spawn_file_actions_t *actions, const int *fds, int count)
{
    /* The descriptors are first moved to higher numbers, because one's target may be another's
     * source. */
    int high = PROGRAM_FIRST_FD + count;
    for (int i = 0; i < count; i++)
        if (fds[i] >= high)
            high = fds[i] + 1;

    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(actions, fds[i], high + i);
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(actions, high + i, PROGRAM_FIRST_FD + i);
    posix_spawn_file_actions_addclosefrom_np(actions, PROGRAM_FIRST_FD + count);
    posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
}

int program_spawn(char *const argv[], const int *fds, size_t fd_count, pid_t *ret_pid)
{
    AUTO_FREE char *path = program_path(argv[0]);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;

    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    descriptors_arrange(&actions, fds, (int)fd_count);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

    int failure = posix_spawn(ret_pid, path, &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -failure;
}

int program_reap(pid_t pid, int timeout_ms)
{
    AUTO_FD int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd ended = {.fd = pid_fd, .events = POLLIN};
    int wait_status = 0;

    if (pid_fd >= 0 && TEMP_FAILURE_RETRY(poll(&ended, 1, timeout_ms)) == 0)
        kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &wait_status, 0));
    return wait_status;
}

static void on_exit_overdue(int number, siginfo_t *facts, void *context)
{
    _exit(facts->si_value.sival_int);
}

void program_exit_within(unsigned seconds, int exit_code)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM, .sigev_value.sival_int = exit_code};
    timer_t timer;

    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_exit_overdue, .sa_flags = SA_SIGINFO},
              NULL);
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL);
}

void program_raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

unsigned program_core_count(void)
{
    cpu_set_t allowed;

    return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : 1;
}

bool wait_status_is_signal(int wait_status, int signal)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) == EXIT_SIGNALED(signal)
                                  : WTERMSIG(wait_status) == signal;
}
