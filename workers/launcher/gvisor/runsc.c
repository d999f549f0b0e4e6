#include "workers/launcher/gvisor/runsc.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/launcher/gvisor/image_version.h"
#include "workers/launcher/gvisor/runsc_root.h"
#include "workers/launcher/protocol/step.h"

#define PANIC_PATH RUNSC_STATE_PATH "/panic"
#define HIGH_FD 1023
/* While runsc is busy, Go's runtime naps for 20 microseconds at a time. If those wake-ups may come
 * this much later, starting takes a tenth less processor time. */
#define TIMER_SLACK_NS 500000UL
#define LOG_WAIT_MS 500
#define SAVE_TIMEOUT_MS 600000

/* Starting and saving may take this much memory besides the sandbox's own. */
#define WORKING_BYTES (256 * MIB)
/* gVisor has threads of its own, and several on the host for each task inside. */
#define OWN_TASKS 512
#define TASKS_FOR_EACH_TASK 16

/* The init process gets these descriptors, in this order from 0 on. */
enum {
    FD_TO_AGENT,
    FD_FROM_AGENT,
    FD_LOG,
    FD_SUPERVISOR,
    FD_COUNT
};

int failure_note_gvisor(struct failure *failure, const char *reason)
{
    *failure = (struct failure){STEP_GVISOR};
    text_copy_printable(failure->path, sizeof(failure->path), reason);
    return -ECANCELED;
}

/* Succeeds if this release of runsc has the option. */
static int option_try(void *option)
{
    AUTO_FD int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

    for (int fd = 0; fd <= FD_LOG; fd++)
        dup2(null_fd, fd);
    return errno_status(
        execve(RUNSC_PATH, (char *[]){"runsc", option, "--version", NULL}, (char *[]){NULL}));
}

static void later_option_add(struct string_list *argv, char *option, struct arena *arena)
{
    if (child_run(option_try, option) == 0)
        string_list_add(argv, arena, "%s", option);
}

/* No platform is named, so runsc uses its default: ptrace in 2022, and systrap in later releases.
 * Those would also put an overlay of their own on the root. */
static struct string_list arguments_begin(struct arena *arena)
{
    struct string_list argv = {0};

    string_list_add(&argv, arena, "runsc");
    string_list_add(&argv, arena, "--root=%s", RUNSC_STATE_PATH);
    string_list_add(&argv, arena, "--panic-log=%s", PANIC_PATH);
    string_list_add(&argv, arena, "--network=none");
    string_list_add(&argv, arena, "--ignore-cgroups");
    string_list_add(&argv, arena, "--overlay2=none");
    return argv;
}

static pid_t command_start(struct string_list *argv, const char *command, bool has_image,
                           struct arena *arena)
{
    string_list_add(argv, arena, "%s", command);
    if (has_image)
        string_list_add(argv, arena, "--image-path=%s", RUNSC_SAVING_PATH);
    string_list_add(argv, arena, SANDBOX_NAME);

    pid_t pid = fork();
    if (pid == 0) {
        execve(RUNSC_PATH, string_list_terminate(argv, arena), (char *[]){NULL});
        dprintf(FD_LOG, "cannot run runsc: %s\n", strerror(errno));
        _exit(EXIT_FAILURE);
    }
    return pid;
}

static pid_t kernel_start(const struct runsc_root *root, bool restores)
{
    struct string_list argv = arguments_begin(root->arena);

    string_list_add(&argv, root->arena, "--file-access-mounts=%s",
                    root->bundle.has_shared_files ? "shared" : "exclusive");
    if (root->bundle.allows_setuid)
        later_option_add(&argv, "--allow-suid", root->arena);
    /* It would refuse a fork, whose home is an overlay while its source's is not. We have compared
     * the configurations ourselves. */
    if (restores)
        later_option_add(&argv, "--restore-spec-validation=ignore", root->arena);
    return command_start(&argv, restores ? "restore" : "run", restores, root->arena);
}

static void panic_tell(void)
{
    char text[256];

    if (file_peek(AT_FDCWD, PANIC_PATH, text, sizeof(text)) == 0)
        fd_write_all(FD_LOG, text, strlen(text));
}

/* Returns whether the kernel runs on. */
static bool save_serve(const struct runsc_root *root)
{
    struct report report = {.kind = REPORT_FAILED};
    const char *reason = image_version_check_files(&root->bundle, root->arena);
    bool is_tried = reason == NULL;
    int wait_status = -1;

    if (is_tried) {
        struct string_list argv = arguments_begin(root->arena);
        pid_t pid = command_start(&argv, "checkpoint", true, root->arena);

        if (pid < 0 || waitpid(pid, &wait_status, 0) < 0 || wait_status != 0)
            return false;
        reason = image_version_write(&root->bundle, root->arena);
    }
    if (reason == NULL)
        report.kind = REPORT_READY;
    else
        failure_note_gvisor(&report.failure, reason);
    report.failure.error_number = is_tried ? 0 : EBUSY;
    report_send(FD_SUPERVISOR, &report);
    return !is_tried;
}

/* Returns when runsc has exited. Each packet from the supervisor asks for a save. */
static void kernel_watch(const struct runsc_root *root, pid_t pid)
{
    struct pollfd waited[] = {{(int)syscall(SYS_pidfd_open, pid, 0), POLLIN},
                              {FD_SUPERVISOR, POLLIN}};
    char unused = 0;

    while (poll(waited, COUNT_OF(waited), -1) > 0 && waited[0].revents == 0 &&
           packet_receive(FD_SUPERVISOR, &unused, 1, NULL, 0) == 0 && save_serve(root))
        continue;
}

static int descriptors_arrange(const int fds[FD_COUNT])
{
    int copies[FD_COUNT];

    for (int fd = 0; fd < FD_COUNT; fd++)
        copies[fd] = fcntl(fds[fd], F_DUPFD_CLOEXEC, FD_COUNT);
    for (int fd = 0; fd < FD_COUNT; fd++)
        if (dup3(copies[fd], fd, fd == FD_SUPERVISOR ? O_CLOEXEC : 0) < 0)
            return -errno;
    return errno_status(close_range(FD_COUNT, ~0U, 0));
}

/* Linux takes about 10 ms to enlarge the descriptor table of a process that has threads. A child's
 * table starts with room for the highest descriptor that it inherits, so runsc is given one. */
static void descriptor_table_enlarge(void)
{
    AUTO_FD int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

    fcntl(null_fd, F_DUPFD, HIGH_FD);
}

static int init_prepare(struct runsc *runsc, struct runsc_root *root, bool restores,
                        struct failure *failure)
{
    if (failure_note(failure, cgroup_leaf_enter(&runsc->cgroup), "enter the job's cgroup", NULL) <
            0 ||
        runsc_root_enter(root, failure) < 0)
        return -ECANCELED;

    const char *reason = restores ? image_version_check(&root->bundle, root->arena) : NULL;
    return reason != NULL ? failure_note_gvisor(failure, reason) : 0;
}

static _Noreturn void init_main(struct runsc *runsc, int users_fd, const int fds[FD_COUNT],
                                bool restores)
{
    struct runsc_root root = {runsc->host, runsc->hold, &runsc->scratch, users_fd, arena_new()};
    struct report report = {.kind = REPORT_FAILED};

    if (init_prepare(runsc, &root, restores, &report.failure) == 0)
        report.kind = REPORT_READY;
    if (report_send(fds[FD_SUPERVISOR], &report) < 0 || report.kind != REPORT_READY ||
        descriptors_arrange(fds) < 0)
        _exit(EXIT_FAILURE);

    descriptor_table_enlarge();
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);

    pid_t pid = kernel_start(&root, restores);
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (pid > 0 && dup2(null_fd, FD_TO_AGENT) >= 0 && dup2(null_fd, FD_FROM_AGENT) >= 0)
        kernel_watch(&root, pid);
    panic_tell();
    _exit(EXIT_SUCCESS);
}

void runsc_init(struct runsc *runsc, const struct host *host, const struct order *hold)
{
    *runsc = (struct runsc){host, hold, .scratch = SCRATCH_NONE, .init_fd = -1, .log_fd = -1};
    cgroup_leaf_init(&runsc->cgroup, &host->cgroups);
}

int runsc_limit(struct runsc *runsc, uint64_t memory_bytes, uint64_t tasks, double cpus)
{
    return cgroup_leaf_limit(&runsc->cgroup,
                             &(struct job_limits){.memory_bytes = memory_bytes,
                                                  .tasks = OWN_TASKS + tasks * TASKS_FOR_EACH_TASK,
                                                  .cpus = cpus});
}

static int limits_lift(void *context)
{
    struct runsc *runsc = context;
    uint64_t memory_bytes = runsc->host->layout->gvisor->memory_bytes;

    return runsc_limit(runsc, memory_bytes + memory_bytes / 2 + WORKING_BYTES,
                       runsc->hold != NULL ? runsc->hold->limits.tasks : 0, 0);
}

static int cgroup_prepare(void *context)
{
    return cgroup_leaf_open(&((struct runsc *)context)->cgroup);
}

static int scratch_prepare(void *context)
{
    struct runsc *runsc = context;
    const struct host *host = runsc->host;

    return scratch_init(&runsc->scratch, user_map_job_id(&host->users),
                        host->layout->image != NULL && runsc->hold == NULL);
}

/* A held sandbox's jobs never see these folders, but runsc's file server can write to them. */
static int scratch_bound(void *context)
{
    struct runsc *runsc = context;

    return scratch_limit(&runsc->scratch, &(struct job_limits){.disk_bytes = MIB}, 0);
}

static const struct step steps[] = {
    {"make the sandbox's cgroup", cgroup_prepare},
    {"set the sandbox's limits", limits_lift},
    {"make the writable folders", scratch_prepare},
    {"bound the writable folders", scratch_bound},
    {0},
};

static int pipe_make(int *ret_read_fd, int *ret_write_fd, int flags)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | flags) < 0)
        return -errno;
    *ret_read_fd = ends[0];
    *ret_write_fd = ends[1];
    return 0;
}

static int init_start(struct runsc *runsc, const int fds[FD_COUNT], bool restores)
{
    AUTO_FD int users_fd = -1;
    int status = user_map_make_for_runsc(&runsc->host->users, &users_fd);
    if (status < 0)
        return status;

    pid_t pid = cgroup_leaf_fork(&runsc->cgroup, CLONE_NEWNS | CLONE_NEWPID, 0);
    if (pid == 0)
        init_main(runsc, users_fd, fds, restores);
    return errno_status(pid);
}

static int init_await(const struct runsc *runsc, struct failure *failure)
{
    struct report report;

    if (packet_receive(runsc->init_fd, &report, sizeof(report), NULL, 0) < 0)
        return runsc_explain(runsc, failure);
    if (report.kind == REPORT_READY)
        return 0;
    *failure = report.failure;
    return -ECANCELED;
}

int runsc_start(struct runsc *runsc, bool restores, int *ret_in_fd, int *ret_out_fd,
                struct failure *failure)
{
    int fds[FD_COUNT] = {-1, -1, -1, -1};

    if (runsc->host->users.image != NULL && runsc->host->users.other_count < NOBODY_ID)
        return failure_note_gvisor(failure, "only a worker that is root can run it on an image "
                                            "with a writable host folder");
    if (steps_perform(steps, runsc, failure) < 0)
        return -ECANCELED;

    int status = pipe_make(&fds[FD_TO_AGENT], ret_out_fd, 0);
    if (status == 0)
        status = pipe_make(ret_in_fd, &fds[FD_FROM_AGENT], 0);
    if (status == 0)
        status = pipe_make(&runsc->log_fd, &fds[FD_LOG], O_NONBLOCK);
    if (status == 0)
        status = packet_pair(&runsc->init_fd, &fds[FD_SUPERVISOR]);
    if (status == 0)
        status = init_start(runsc, fds, restores);
    fds_release(fds, FD_COUNT);
    if (status < 0)
        return failure_note(failure, status, "make the sandbox's namespaces", NULL);
    return init_await(runsc, failure);
}

static uint64_t stat_read(struct runsc *runsc, const char *key)
{
    uint64_t value = 0;

    cgroup_file_read(&runsc->cgroup.files, CGROUP_MEMORY_STAT, key, &value);
    return value;
}

uint64_t runsc_memory_bytes(struct runsc *runsc)
{
    uint64_t cached = stat_read(runsc, "active_file ") + stat_read(runsc, "inactive_file ");
    uint64_t used = 0;

    cgroup_file_read(&runsc->cgroup.files, CGROUP_MEMORY_NOW, "", &used);
    return used - MIN(cached, used);
}

/* gVisor keeps all of that in one shared memory file. */
uint64_t runsc_guest_bytes(struct runsc *runsc)
{
    return stat_read(runsc, "shmem ");
}

int runsc_save(struct runsc *runsc, struct failure *failure)
{
    *failure = (struct failure){0};
    if (failure_note(failure, limits_lift(runsc), "set the sandbox's limits", NULL) < 0)
        return -ECANCELED;
    packet_send(runsc->init_fd, "", 1, NULL, 0);
    if (!fd_await_readable(runsc->init_fd, SAVE_TIMEOUT_MS))
        return failure_note_gvisor(failure, "runsc took too long to save them");

    int status = init_await(runsc, failure);
    return TAKE(failure->error_number, 0) == EBUSY ? -EBUSY : status;
}

int runsc_explain(const struct runsc *runsc, struct failure *failure)
{
    char text[sizeof(failure->path)] = "";

    /* The init process closes its socket once it has passed on all that there is. */
    poll(&(struct pollfd){.fd = runsc->init_fd}, 1, LOG_WAIT_MS);
    if (read(runsc->log_fd, text, sizeof(text) - 1) <= 0)
        return failure_note_gvisor(failure, "runsc ended or stalled, and did not say why");
    text[strcspn(text, "\n")] = '\0';
    return failure_note_gvisor(failure, text);
}

/* The supervisor is pid 1 of its own namespace, and has no other descendants. */
void runsc_stop(struct runsc *runsc)
{
    if (getpid() != 1)
        abort();
    kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0 || errno == EINTR)
        continue;
    fd_release(&runsc->init_fd);
    fd_release(&runsc->log_fd);
    scratch_done(&runsc->scratch);
    cgroup_leaf_close(&runsc->cgroup);
}
