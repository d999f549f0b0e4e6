#include "workers/warm/library/process.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define DESCRIPTORS_CHECKED 1024
#define SIGNAL_SET_BYTES sizeof(uint64_t)

/* Positions in /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_NAME = 2,
    STAT_THREADS = 20,
    STAT_CODE_START = 26,
    STAT_CODE_END,
    STAT_STACK_START,
    STAT_DATA_START = 45,
    STAT_DATA_END,
    STAT_BREAK_START,
};

static uint64_t stat_field(char *text, int position)
{
    char *next = text != NULL ? strrchr(text, ')') : NULL;

    for (int i = STAT_NAME; next != NULL && i < position; i++)
        next = strchr(next + 1, ' ');
    return next != NULL ? number_take(&(char *){next + 1}, 10) : 0;
}

static void settings_read(struct process_settings *settings)
{
    memset(settings, 0, sizeof(*settings));
    syscall(SYS_getcwd, settings->folder, sizeof(settings->folder));
    for (int i = 0; i < RLIM_NLIMITS; i++)
        getrlimit(i, &settings->limits[i]);
    sched_getaffinity(0, sizeof(settings->processors), &settings->processors);
    settings->umask = umask(0);
    umask(settings->umask);
    settings->priority = getpriority(PRIO_PROCESS, 0);
}

static int open_count(void)
{
    int count = 0;

    for (int fd = 0; fd < DESCRIPTORS_CHECKED; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static int input_bytes(void)
{
    int count = 0;

    return ioctl(STDIN_FILENO, FIONREAD, &count) == 0 ? count : -1;
}

void process_init(struct process *process)
{
    settings_read(&process->first_settings);
    process->first_open_count = open_count();
    process->first_input_bytes = input_bytes();
}

static bool threads_are_running(struct dump *dump)
{
    return stat_field(dump_read_proc(dump, "/proc/self/stat"), STAT_THREADS) != 1;
}

/* A pool such as OpenBLAS's stops its threads before a fork, and starts them again when it needs
 * them. The kernel still counts a thread for a moment after it has been joined. */
static bool threads_stop(struct dump *dump)
{
    pid_t pid = threads_are_running(dump) ? fork() : -1;

    if (pid == 0)
        _exit(0);
    if (pid > 0)
        waitpid(pid, NULL, 0);
    for (int tries = 0; tries < 20 && threads_are_running(dump); tries++)
        usleep(5000);
    return !threads_are_running(dump);
}

static bool timer_is_running(struct dump *dump)
{
    const char *timers = dump_read_proc(dump, "/proc/self/timers");
    struct itimerval timer;

    for (int which = ITIMER_REAL; which <= ITIMER_PROF; which++)
        if (getitimer(which, &timer) == 0 && timerisset(&timer.it_value))
            return true;
    return timers != NULL && *timers != '\0';
}

static const char *changes_describe(const struct process *process, struct dump *dump)
{
    struct process_settings settings;

    settings_read(&settings);
    if (!threads_stop(dump))
        return "a module has left a thread running";
    if (waitpid(-1, NULL, WNOHANG) >= 0)
        return "a module has left a process running";
    if (timer_is_running(dump))
        return "a module has left a timer running";
    if (open_count() != process->first_open_count)
        return "a module has left a file open";
    if (input_bytes() != process->first_input_bytes)
        return "a module has read standard input";
    if (memcmp(&settings, &process->first_settings, sizeof(settings)) != 0)
        return "a module has changed the process's folder, limits, umask or scheduling";
    return NULL;
}

const char *process_save(struct process *process, struct dump *dump)
{
    const char *reason = changes_describe(process, dump);
    char *text = dump_read_proc(dump, "/proc/self/stat");

    if (reason != NULL)
        return reason;
    if (prctl(PR_GET_TID_ADDRESS, &process->thread_id) < 0)
        return "the kernel lacks CONFIG_CHECKPOINT_RESTORE";

    process->layout = (struct prctl_mm_map){
        .start_code = stat_field(text, STAT_CODE_START),
        .end_code = stat_field(text, STAT_CODE_END),
        .start_data = stat_field(text, STAT_DATA_START),
        .end_data = stat_field(text, STAT_DATA_END),
        .start_brk = stat_field(text, STAT_BREAK_START),
        .brk = (uint64_t)syscall(SYS_brk, 0),
        .start_stack = stat_field(text, STAT_STACK_START),
        .exe_fd = (uint32_t)-1,
    };
    syscall(SYS_get_robust_list, 0, &process->robust_list, &process->robust_list_size);
    sigaltstack(NULL, &process->signal_stack);
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, NULL, &process->actions[number], SIGNAL_SET_BYTES);
    return NULL;
}

static const char *strings_end(char *const *strings)
{
    while (strings[1] != NULL)
        strings++;
    return *strings + strlen(*strings) + 1;
}

/* The kernel reads /proc/PID/cmdline and environ only from anonymous memory. Setting the layout
 * needs no privilege, as long as the program's file stays the same. */
bool process_restore_layout(struct process *process, const struct restoration *restoration)
{
    struct prctl_mm_map *layout = &process->layout;
    const char *first = restoration->argv[0];
    size_t size = (size_t)(strings_end(restoration->envp) - first);
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (copy == MAP_FAILED)
        return false;
    layout->arg_start = (uintptr_t)memcpy(copy, first, size);
    layout->arg_end = (uintptr_t)(copy + (restoration->envp[0] - first));
    layout->env_start = (uintptr_t)(copy + (restoration->envp[WARM_VARIABLE_COUNT] - first));
    layout->env_end = (uintptr_t)(copy + size);
    return prctl(PR_SET_MM, PR_SET_MM_MAP, layout, sizeof(*layout), 0) == 0;
}

void process_restore_rest(const struct process *process, const struct restoration *restoration)
{
    syscall(SYS_set_tid_address, process->thread_id);
    syscall(SYS_set_robust_list, process->robust_list, process->robust_list_size);
    if (!(process->signal_stack.ss_flags & SS_DISABLE))
        sigaltstack(&process->signal_stack, NULL);
    for (int number = 1; number < NSIG; number++)
        if (process->actions[number].handler != SIG_DFL)
            syscall(SYS_rt_sigaction, number, &process->actions[number], NULL, SIGNAL_SET_BYTES);

    /* The new stack could be in the way of the restored one's growth. */
    munmap(restoration->header, sizeof(*restoration->header));
    munmap((void *)restoration->stack_start, restoration->stack_end - restoration->stack_start);
}
