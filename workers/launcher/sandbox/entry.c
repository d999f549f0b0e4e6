#include "workers/launcher/sandbox/entry.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/isolation/warm_fds.h"
#include "workers/launcher/files/account.h"
#include "workers/launcher/files/apt.h"
#include "workers/launcher/files/place.h"
#include "workers/launcher/host/landlock.h"
#include "workers/launcher/mounts/bind_mounts.h"
#include "workers/launcher/mounts/layer.h"
#include "workers/launcher/mounts/root.h"
#include "workers/launcher/operations/cell.h"
#include "workers/launcher/operations/file_call.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/confine.h"
#include "workers/launcher/sandbox/interpreter.h"

#define OPEN_FILES_SOFT 1024
#define OPEN_FILES_HARD 65536
/* Without a cgroup, the limit on processes is raised by two: one for init, and one so that the
 * watchdog can see the job go over its limit. */
#define EXTRA_TASKS 2

struct exec_context {
    const struct sandbox *sandbox;
    int executor_fd;
    struct order order;
    int fds[JOB_FD_COUNT];
    PbPlan *plan;
    struct arena *arena;
};

static int scratch_cover(void *context)
{
    const struct sandbox *sandbox = ((struct exec_context *)context)->sandbox;
    const struct scratch *scratch = &sandbox->scratch;
    int status = scratch_attach(scratch);

    return status < 0 || !scratch->has_layer ? status : layer_enter(sandbox->host->layout->image);
}

static int folders_attach(void *context)
{
    return bind_mounts_keep_in_view(((struct exec_context *)context)->sandbox->host->layout,
                                    scratch_cover, context);
}

static int cgroup_enter(void *context)
{
    return cgroup_leaf_enter(&((struct exec_context *)context)->sandbox->cgroup);
}

/* gVisor has no such namespace, and its cgroups say nothing of the host. */
static int cgroup_hide(void *context)
{
    if (((struct exec_context *)context)->sandbox->host->features.is_gvisor)
        return 0;
    return errno_status(unshare(CLONE_NEWCGROUP));
}

static int user_become(void *context)
{
    return user_assume(((struct exec_context *)context)->sandbox->host);
}

static int users_join(void *context)
{
    const struct sandbox *sandbox = ((struct exec_context *)context)->sandbox;

    return user_join(sandbox->host, sandbox->users_fd);
}

static int rlimit_lower(int resource, rlim_t soft, rlim_t hard)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return -errno;
    limit.rlim_max = MIN(limit.rlim_max, hard);
    limit.rlim_cur = MIN(limit.rlim_max, soft);
    return errno_status(setrlimit(resource, &limit));
}

/* Resets what the worker inherited, so that a program starts in the same state however the worker
 * was started. */
static int inheritance_shed(void *context)
{
    const struct exec_context *exec = context;
    sigset_t none;

    sigemptyset(&none);
    /* Under gVisor, a job with a terminal already has a process group in a session of its own. */
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 || (getpgrp() != getpid() && setsid() < 0))
        return -errno;

    int status = rlimit_lower(RLIMIT_CORE, 0, 0);
    if (status == 0)
        status = rlimit_lower(RLIMIT_NOFILE, OPEN_FILES_SOFT, OPEN_FILES_HARD);
    return status < 0 ? status : descriptors_close_except(exec->executor_fd);
}

static const struct step parking_steps[] = {
    {"set the out-of-memory score", oom_score_raise},
    {"mount the sandbox's /proc", root_cover_proc},
    {"mount the writable folders", folders_attach},
    {"enter the job's cgroup", cgroup_enter},
    {"make a cgroup namespace", cgroup_hide},
    {"become the sandbox's user", users_join},
    {"shed what was inherited", inheritance_shed},
    {0},
};

static const struct step image_parking_steps[] = {
    {"set the out-of-memory score", oom_score_raise},
    {"enter the job's cgroup", cgroup_enter},
    {"become the image's root", user_become},
    {"mount the sandbox's /proc", root_cover_proc},
    {"mount the image", folders_attach},
    {"make a cgroup namespace", cgroup_hide},
    {"join the image's user namespace", users_join},
    {"shed what was inherited", inheritance_shed},
    {0},
};

static const struct step held_parking_steps[] = {
    {"enter the job's cgroup", cgroup_enter},
    {"make a cgroup namespace", cgroup_hide},
    {"shed what was inherited", inheritance_shed},
    {0},
};

static const struct step unconfined_parking_steps[] = {
    {"set the out-of-memory score", oom_score_raise},
    {"enter the job's cgroup", cgroup_enter},
    {"shed what was inherited", inheritance_shed},
    {0},
};

/* We closed the standard descriptors earlier, and received descriptors take the lowest free numbers
 * in order. So the job's streams are already 0, 1 and 2. */
static int streams_adopt(void *context)
{
    const struct exec_context *exec = context;

    for (int fd = JOB_FD_STDIN; fd <= JOB_FD_STDERR; fd++) {
        if (exec->fds[fd] != fd)
            return -EBADF;
        if (fcntl(fd, F_SETFD, 0) < 0)
            return -errno;
    }
    return exec->order.has_terminal ? errno_status(ioctl(STDIN_FILENO, TIOCSCTTY, 0)) : 0;
}

static int plan_take(void *context)
{
    struct exec_context *exec = context;

    int status = plan_read(exec->fds[JOB_FD_PLAN], exec->arena, &exec->plan);

    return status < 0 ? status : home_enter(exec->plan);
}

/* Each executor's jobs start from a different processor, so that jobs share as few processors as
 * possible. */
static int affinity_limit(const struct sandbox *sandbox, unsigned wanted)
{
    const struct host *host = sandbox->host;
    unsigned first = host->held != NULL ? host->held->first_cpu : sandbox->executor_number * wanted;
    cpu_set_t allowed;
    cpu_set_t chosen;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        return -errno;
    unsigned total = (unsigned)CPU_COUNT(&allowed);
    unsigned rank = total - first % total;

    CPU_ZERO(&chosen);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && rank++ % total < wanted)
            CPU_SET(cpu, &chosen);
    if (sched_setaffinity(0, sizeof(chosen), &chosen) < 0)
        return -errno;
    return host->features.is_unconfined ? 0 : filter_load(&host->affinity_filter);
}

static int own_limits_set(void *context)
{
    const struct exec_context *exec = context;
    const struct job_limits *limits = &exec->order.limits;
    const struct host_features *features = &exec->sandbox->host->features;
    const struct held_context *held = exec->sandbox->host->held;
    rlim_t tasks = held != NULL ? held->limits.tasks + HELD_EXECUTORS_MAX * HELD_EXECUTOR_TASKS
                                : limits->tasks + EXTRA_TASKS;
    int status = limits->stack_bytes != 0
                     ? rlimit_lower(RLIMIT_STACK, limits->stack_bytes, limits->stack_bytes)
                     : rlimit_lower(RLIMIT_STACK, STACK_DEFAULT_BYTES, RLIM_INFINITY);

    /* The sysinfo server reads this one. */
    if (status == 0)
        status = rlimit_lower(RLIMIT_RSS, limits->memory_bytes, limits->memory_bytes);
    /* Outside a user namespace this limit would count all of the user's processes. */
    if (status == 0 && features->cgroup_version == 0 && !features->is_unconfined)
        status = rlimit_lower(RLIMIT_NPROC, tasks, tasks);
    if (status == 0 && limits->cpus != 0 && !features->cgroup_has_cpu)
        status = affinity_limit(exec->sandbox, (unsigned)limits->cpus);
    return status;
}

static const struct step starting_steps[] = {
    {"take the job's streams", streams_adopt},
    {"read the job's plan", plan_take},
    {"set the job's resource limits", own_limits_set},
    {0},
};

static int64_t own_cpu_us(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* The job's clocks start after this, because the program should not be charged for the placing of
 * its files. */
static int files_put(const struct exec_context *exec, struct failure *failure)
{
    struct report started = {.kind = REPORT_STARTED};
    int64_t before_us = own_cpu_us();
    int status = exec->order.disk_status.lacks_room && exec->plan->n_files > 0
                     ? failure_note(failure, -ENOSPC, "create", NULL)
                     : place_files(exec->plan, exec->fds, failure);

    started.outcome.cpu_us = own_cpu_us() - before_us;
    return status < 0 ? status : report_send(exec->executor_fd, &started);
}

/* A sandbox that is far over its disk quota may not write at all. Otherwise it would grow a little
 * with each job. */
static int writing_restrict(const struct exec_context *exec)
{
    const struct disk_status *disk = &exec->order.disk_status;
    int status = disk->forbids_writing ? rlimit_lower(RLIMIT_FSIZE, 0, 0) : 0;

    if (status < 0 || !disk->forbids_creating)
        return status;
    return landlock_forbid_creating(exec->sandbox->host->features.landlock_abi);
}

static int inline_prepare(const struct exec_context *exec)
{
    /* That descriptor held the plan, which has been read. */
    if (dup2(exec->fds[JOB_FD_NOTE], INLINE_NOTE_FD) < 0)
        return -errno;
    return confine_inline(exec->sandbox->host);
}

/* The library in the file closes both descriptors before the job's code runs. */
static int warm_prepare(const struct exec_context *exec)
{
    if (exec->fds[JOB_FD_WARM] < 0)
        return 0;
    if (dup2(exec->fds[JOB_FD_NOTE], WARM_NOTE_FD) < 0)
        return -errno;
    return errno_status(dup2(exec->fds[JOB_FD_WARM], WARM_FILE_FD));
}

/* A pinned program is run by its logical name if that name leads to the same file in the sandbox.
 * This matters to a script, which gets its own name from the path and not from argv[0]. */
static const char *program_path_of(const PbPlan *plan)
{
    struct stat logical;
    struct stat pinned;

    if (text_is_empty(plan->pinned_path) ||
        (stat(plan->argv[0], &logical) == 0 && stat(plan->pinned_path, &pinned) == 0 &&
         logical.st_dev == pinned.st_dev && logical.st_ino == pinned.st_ino))
        return plan->argv[0];
    return plan->pinned_path;
}

/* A file operation gets an rlimit on its memory, because the watchdog cannot see this process, and
 * a pattern can need any amount. */
static enum ending operation_become(const struct exec_context *exec, struct failure *failure)
{
#ifndef __SANITIZE_ADDRESS__
    rlimit_lower(RLIMIT_DATA, exec->order.limits.memory_bytes, exec->order.limits.memory_bytes);
#endif
    enum ending ending = file_call_perform(
        exec->plan->operation, exec->order.disk_status.lacks_room, exec->arena, failure);

    if (ending == ENDING_BY_ITSELF)
        _exit(EXIT_SUCCESS);
    return ending;
}

/* Returns the variables that a job gets unless it has its own of those names. `login` is empty
 * unless the job is on an image. */
static struct string_list login_variables(const struct login *login, struct arena *arena)
{
    struct string_list variables = {0};

    if (login->home != NULL)
        string_list_add(&variables, arena, "HOME=%s", login->home);
    if (login->home != NULL && apt_config_is_needed())
        string_list_add(&variables, arena, APT_CONFIG_VARIABLE "=" APT_CONFIG_PATH);
    if (login->name != NULL) {
        string_list_add(&variables, arena, "USER=%s", login->name);
        string_list_add(&variables, arena, "LOGNAME=%s", login->name);
    }
    return variables;
}

static void program_exec(PbPlan *plan, const struct string_list *added_variables,
                         struct arena *arena)
{
    environ =
        string_list_terminate(&(struct string_list){plan->environment, plan->n_environment}, arena);
    for (size_t i = 0; i < added_variables->count; i++) {
        char *value = added_variables->items[i];
        const char *name = strsep(&value, "=");

        setenv(name, value, false);
    }

    char **argv = string_list_terminate(&(struct string_list){plan->argv, plan->n_argv}, arena);
    execvp(program_path_of(plan), argv);
    if (errno == ENOENT && !text_is_empty(plan->fallback_path)) {
        argv[0] = plan->fallback_path;
        execv(argv[0], argv);
    }
}

/* A user whose home is missing stays in the usual folder, since absolute paths must still work. */
static int image_user_become(const PbPlan *plan, struct arena *arena, struct login *ret_login)
{
    int status = plan->keeps_file_rights ? file_rights_reserve() : 0;

    if (status == 0)
        status = account_assume(plan->user, arena, ret_login);
    if (status == 0 && plan->keeps_file_rights)
        status = file_rights_regain();
    if (status == 0 && plan->starts_at_users_home)
        (void)!chdir(ret_login->home);
    return status;
}

/* Returns only if the program could not be started. */
static enum ending program_become(struct exec_context *exec, struct failure *failure)
{
    const struct host *host = exec->sandbox->host;

    if (confine_finish(host, failure) < 0 || steps_perform(starting_steps, exec, failure) < 0)
        return ENDING_SETUP_FAILED;

    PbPlan *plan = exec->plan;
    struct login login = {0};
    AUTO_FD int manager_fd = -1;
    if (host->layout->image != NULL &&
        failure_note(failure, image_user_become(plan, exec->arena, &login), "become", plan->user) <
            0)
        return ENDING_USER_FAILED;
    if (failure_note(failure, confine_image_user(host), "load root's seccomp filter", NULL) < 0)
        return ENDING_SETUP_FAILED;
    if (plan->cell != NULL && cell_connect(plan->cell, &manager_fd) < 0)
        return ENDING_NO_KERNEL;
    if (exec->order.reports_start && files_put(exec, failure) < 0)
        return failure->error_number == ENOSPC ? ENDING_DISK_LIMIT : ENDING_PATH_FAILED;
    if (failure_note(failure, errno_status(chdir(plan->cwd)), "enter", plan->cwd) < 0)
        return ENDING_PATH_FAILED;

    if (exec->order.is_inline &&
        failure_note(failure, inline_prepare(exec), "confine inline code", NULL) < 0)
        return ENDING_SETUP_FAILED;

    umask(022);
    if (plan->operation != NULL)
        return operation_become(exec, failure);

    struct string_list added_variables = login_variables(&login, exec->arena);
    if (plan->cell != NULL)
        _exit(cell_run(plan->cell, &added_variables, manager_fd, exec->fds[JOB_FD_NOTE]));
    if (failure_note(failure, writing_restrict(exec), "keep a full sandbox from growing", NULL) < 0)
        return ENDING_SETUP_FAILED;
    if (failure_note(failure, warm_prepare(exec), "pass on a warm Python", NULL) < 0)
        return ENDING_SETUP_FAILED;

    program_exec(plan, &added_variables, exec->arena);
    failure_note(failure, -errno, "run", plan->argv[0]);
    return failure->error_number == ENOENT ? interpreter_diagnose(plan->argv[0], failure)
                                           : ENDING_EXEC_FAILED;
}

static const struct step *parking_steps_of(const struct host *host)
{
    if (host->held != NULL)
        return held_parking_steps;
    if (host->features.is_unconfined)
        return unconfined_parking_steps;
    return host->layout->image != NULL ? image_parking_steps : parking_steps;
}

/* Finishes building the sandbox. */
static int entry_park(struct exec_context *exec, struct failure *failure)
{
    const struct host *host = exec->sandbox->host;
    int status = steps_perform(parking_steps_of(host), exec, failure);

    return status < 0 ? status : confine_begin(host, failure);
}

/* With READY, the executor gets the sandbox's mount namespace, if it has one of its own. */
static int readiness_report(struct exec_context *exec)
{
    struct report report = {.kind = REPORT_READY};
    AUTO_FD int mounts_fd = -1;
    int status = entry_park(exec, &report.failure);

    if (status == 0 && host_makes_namespaces(exec->sandbox->host)) {
        mounts_fd = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
        status =
            failure_note(&report.failure, errno_status(mounts_fd), "open", "/proc/self/ns/mnt");
    }
    if (status < 0)
        report.kind = REPORT_FAILED;

    int sent = packet_send(exec->executor_fd, &report, sizeof(report), &mounts_fd, 1);
    return status < 0 ? status : sent;
}

void entry_main(const struct sandbox *sandbox, int executor_fd)
{
    struct exec_context exec = {
        .sandbox = sandbox, .executor_fd = executor_fd, .arena = arena_new()};
    struct report report = {.kind = REPORT_FAILED};

    if (readiness_report(&exec) < 0 ||
        packet_receive(executor_fd, &exec.order, sizeof(exec.order), exec.fds, JOB_FD_COUNT) < 0)
        _exit(EXIT_FAILURE);

    report.outcome.ending = program_become(&exec, &report.failure);
    report_send(executor_fd, &report);
    _exit(EXIT_FAILURE);
}
