#include "workers/launcher/sandbox/sandbox.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"
#include "base/removal.h"
#include "base/text.h"
#include "workers/launcher/mounts/root.h"
#include "workers/launcher/process/process_tree.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/entry.h"

void sandbox_init(struct sandbox *sandbox, const struct host *host, unsigned executor_number)
{
    *sandbox = (struct sandbox){
        .host = host,
        .executor_number = executor_number,
        .users_fd = -1,
        .child_signal_fd = -1,
        .init = INIT_NONE,
        .scratch = SCRATCH_NONE,
        .entry_fd = -1,
        .mounts_fd = -1,
    };
    cgroup_leaf_init(&sandbox->cgroup, &host->cgroups);
}

static int children_listen(void *context)
{
    struct sandbox *sandbox = context;

    if (sandbox->child_signal_fd < 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0)
        sandbox->child_signal_fd = process_tree_listen();
    return errno_status(sandbox->child_signal_fd);
}

static int identity_prepare(void *context)
{
    struct sandbox *sandbox = context;

    if (sandbox->users_fd >= 0)
        return 0;

    int status = unshare(CLONE_NEWUTS) < 0 ? errno_status(-1) : root_name_host(NULL);
    return status < 0 ? status : user_map_make_for_jobs(&sandbox->host->users, &sandbox->users_fd);
}

static int network_prepare(void *context)
{
    struct sandbox *sandbox = context;
    const PbLayoutImage *image = sandbox->host->layout->image;

    return image != NULL && image->exposes_low_port ? network_make_for_users(sandbox->users_fd)
                                                    : network_refresh(&sandbox->network);
}

/* The watchdog can see System V objects only from inside their namespace, so the executor enters
 * it. */
static bool executor_shares_ipc(const struct sandbox *sandbox)
{
    return sandbox->host->features.cgroup_version == 0;
}

static int ipc_prepare(void *context)
{
    return executor_shares_ipc(context) ? errno_status(unshare(CLONE_NEWIPC)) : 0;
}

static int pids_prepare(void *context)
{
    struct sandbox *sandbox = context;

    return sandbox->init.pid != 0 ? 0
                                  : init_start(&sandbox->init, sandbox->host, sandbox->users_fd);
}

static int cgroup_prepare(void *context)
{
    return cgroup_leaf_open(&((struct sandbox *)context)->cgroup);
}

static int scratch_prepare(void *context)
{
    struct sandbox *sandbox = context;

    return scratch_init(&sandbox->scratch, user_map_job_id(&sandbox->host->users),
                        sandbox->host->layout->image != NULL);
}

/* The cgroup namespace is made later, once the process is in its cgroup. */
static int entry_start(void *context)
{
    struct sandbox *sandbox = context;
    uint64_t namespaces = CLONE_NEWNS | (executor_shares_ipc(sandbox) ? 0 : CLONE_NEWIPC);
    AUTO_FD int executor_fd = -1;
    int status = packet_pair(&sandbox->entry_fd, &executor_fd);

    if (status < 0)
        return status;

    pid_t pid = host_makes_namespaces(sandbox->host)
                    ? init_fork_entry(&sandbox->init, &sandbox->cgroup, namespaces)
                    : cgroup_leaf_fork(&sandbox->cgroup, 0, 0);
    if (pid == 0)
        entry_main(sandbox, executor_fd);
    sandbox->entry_pid = MAX(pid, 0);
    return errno_status(pid);
}

static const struct step steps[] = {
    {"make the jobs' user namespace", identity_prepare},
    {"listen for children", children_listen},
    {"make a network namespace", network_prepare},
    {"make an IPC namespace", ipc_prepare},
    {"start init", pids_prepare},
    {"make the job's cgroup", cgroup_prepare},
    {"make the writable folders", scratch_prepare},
    {"make the sandbox's namespaces", entry_start},
    {0},
};

static const struct step plain_steps[] = {
    {"listen for children", children_listen},
    {"make the job's cgroup", cgroup_prepare},
    {"start the job's process", entry_start},
    {0},
};

static int ready_await(struct sandbox *sandbox, struct failure *failure)
{
    struct report report;
    int status = packet_receive(sandbox->entry_fd, &report, sizeof(report), &sandbox->mounts_fd, 1);

    if (status < 0)
        return failure_note(failure, status, "start the sandbox's processes", NULL);
    if (report.kind == REPORT_READY)
        return 0;
    *failure = report.failure;
    return -ECANCELED;
}

int sandbox_build(struct sandbox *sandbox, struct failure *failure)
{
    int status =
        steps_perform(host_makes_namespaces(sandbox->host) ? steps : plain_steps, sandbox, failure);

    if (status == 0)
        status = ready_await(sandbox, failure);
    if (status < 0)
        return status;

    /* The next job is likely to have the last one's limits, and then need not wait for this. */
    if (sandbox->last_limits.disk_bytes != 0)
        scratch_limit(&sandbox->scratch, &sandbox->last_limits, sandbox->host->memory_bytes);
    return failure_note(failure, cgroup_leaf_start_meters(&sandbox->cgroup),
                        "read the job's cgroup", NULL);
}

int sandbox_prepare(struct sandbox *sandbox, const struct order *start)
{
    if (host_makes_namespaces(sandbox->host)) {
        sandbox->last_limits = start->limits;
        return scratch_limit(&sandbox->scratch, &start->limits, sandbox->host->memory_bytes);
    }

    if (sandbox->host->held == NULL && mkdir(start->own_path, S_IRWXU) < 0)
        return -errno;
    if (!text_is_empty(start->own_path))
        sandbox->own_path = string_copy(start->own_path);
    return 0;
}

static void usage_add(struct usage *usage, const struct rusage *used)
{
    usage->cpu_us += (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * 1000000 +
                     used->ru_utime.tv_usec + used->ru_stime.tv_usec;
    usage->memory_peak_bytes = MAX(usage->memory_peak_bytes, (uint64_t)used->ru_maxrss * KIB);
}

bool sandbox_reap(struct sandbox *sandbox, int *ret_wait_status)
{
    struct rusage used;
    int wait_status = 0;
    pid_t pid;

    process_tree_acknowledge(sandbox->child_signal_fd);
    while ((pid = wait4(-1, &wait_status, WNOHANG | __WALL, &used)) > 0) {
        /* A child that asks to be traced reports its stops here too. */
        if (WIFSTOPPED(wait_status))
            continue;
        usage_add(&sandbox->reaped, &used);
        if (pid == sandbox->entry_pid) {
            sandbox->entry_pid = 0;
            *ret_wait_status = wait_status;
            return true;
        }
    }
    return false;
}

void sandbox_kill(const struct sandbox *sandbox)
{
    if (host_makes_namespaces(sandbox->host))
        init_kill(&sandbox->init);
    else
        process_tree_kill();
}

static bool children_remain(void)
{
    pid_t pid;

    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
        continue;
    return pid == 0;
}

/* Only a cgroup can show that no process is left. So without one, init ends with every job. */
void sandbox_end_processes(struct sandbox *sandbox, bool may_stay)
{
    if (sandbox->host->held != NULL && may_stay)
        sandbox->has_leftovers = children_remain();
    else if (!host_makes_namespaces(sandbox->host))
        process_tree_end();
    else if (!cgroup_leaf_is_empty(&sandbox->cgroup))
        init_end(&sandbox->init);
}

void sandbox_destroy(struct sandbox *sandbox)
{
    if (!host_makes_namespaces(sandbox->host) && !sandbox->has_leftovers)
        process_tree_end();
    else if (sandbox->entry_pid != 0 || !init_is_unused(&sandbox->init))
        init_end(&sandbox->init);
    if (sandbox->own_path != NULL)
        tree_remove(AT_FDCWD, sandbox->own_path);
    free(TAKE_POINTER(sandbox->own_path));

    sandbox->entry_pid = 0;
    sandbox->reaped = (struct usage){0};
    fd_release(&sandbox->entry_fd);
    fd_release(&sandbox->mounts_fd);
    scratch_done(&sandbox->scratch);
    if (sandbox->has_leftovers)
        cgroup_leaf_abandon(&sandbox->cgroup);
    else
        cgroup_leaf_close(&sandbox->cgroup);
}
