#include "workers/launcher/sandbox/confine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "workers/launcher/host/landlock.h"
#include "workers/launcher/host/sysinfo_server.h"
#include "workers/launcher/mounts/bind_mounts.h"
#include "workers/launcher/protocol/step.h"

#define FILE_CAPABILITIES \
    (CAP_TO_MASK(CAP_CHOWN) | CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_FOWNER))

/* An image's root needs these capabilities to install packages, manage users and run servers. They
 * apply only to the image's own ids, and to a network namespace that was made for them. */
#define IMAGE_CAPABILITIES                                                 \
    (FILE_CAPABILITIES | CAP_TO_MASK(CAP_FSETID) | CAP_TO_MASK(CAP_KILL) | \
     CAP_TO_MASK(CAP_SETGID) | CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_NET_BIND_SERVICE))

int user_assume(const struct host *host)
{
    unsigned id = user_map_inner_id(&host->users);

    return errno_status(setresgid(id, id, id) < 0 ? -1 : setresuid(id, id, id));
}

int user_join(const struct host *host, int users_fd)
{
    return setns(users_fd, CLONE_NEWUSER) < 0 ? errno_status(-1) : user_assume(host);
}

int oom_score_raise(void *context)
{
    return file_set(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
}

static uint32_t capabilities_kept(const struct host *host)
{
    return host->layout->image != NULL ? IMAGE_CAPABILITIES : 0;
}

int capabilities_bound(void *context)
{
    uint64_t kept = capabilities_kept(context);
    int capability = 0;

    /* EINVAL marks the end of the capabilities that this kernel has. */
    while ((kept >> capability & 1) || prctl(PR_CAPBSET_DROP, capability) == 0)
        capability++;
    return errno != EINVAL || capability <= CAP_SETFCAP ? -errno : 0;
}

static int capabilities_set(uint32_t kept)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = kept, .permitted = kept}};

    return errno_status(syscall(SYS_capset, &header, sets));
}

static int capabilities_drop(void *context)
{
    return capabilities_set(capabilities_kept(context));
}

int file_rights_reserve(void)
{
    return errno_status(prctl(PR_SET_KEEPCAPS, 1));
}

int file_rights_regain(void)
{
    return capabilities_set(FILE_CAPABILITIES);
}

/* On an image, a setuid program such as sudo may make a job the image's root. That gains at most
 * IMAGE_CAPABILITIES, which the job could have asked for. */
static int privileges_freeze(void *context)
{
    const PbLayoutImage *image = ((const struct host *)context)->layout->image;

    if (image != NULL && image->allows_setuid)
        return 0;
    return errno_status(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}

static int calls_restrict(void *context)
{
    const struct host *host = context;

    return filter_load(bind_mounts_write_host(host->layout) ? &host->host_writer_filter
                                                            : &host->job_filter);
}

static int files_restrict(void *context)
{
    const struct host *host = context;

    return landlock_apply(host->features.landlock_abi, host->layout,
                          host->held != NULL ? &host->cgroups : NULL);
}

/* Other jobs are running in this sandbox, so the process is made untraceable until it becomes the
 * program. */
static int user_switch(void *context)
{
    return prctl(PR_SET_DUMPABLE, 0) < 0 ? -errno : user_assume(context);
}

static int users_join(void *context)
{
    AUTO_FREE char *path =
        string_format("/proc/1/fd/%d", ((const struct host *)context)->held->users_fd);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);

    return errno_status(fd < 0 ? fd : setns(fd, CLONE_NEWUSER));
}

/* A new user namespace comes with every capability again. Other jobs could kill a process that
 * waited in it, so it is joined late. The filter forbids that, so it must be loaded later still. */
static const struct step joining_steps[] = {
    {"join the image's user namespace", users_join},
    {"bound capabilities", capabilities_bound},
    {"load the job's seccomp filter", calls_restrict},
    {0},
};

static const struct step held_steps[] = {
    {"become the sandbox's user", user_switch},
    {"drop capabilities", capabilities_drop},
    {0},
};

/* Capabilities are dropped last, because seccomp and Landlock need them if no_new_privs is not
 * set. */
static const struct step steps[] = {
    {"bound capabilities", capabilities_bound},
    {"load the job's seccomp filter", calls_restrict},
    {"apply Landlock", files_restrict},
    {"drop capabilities", capabilities_drop},
    {0},
};

int confine_begin(const struct host *host, struct failure *failure)
{
    if (host->features.is_unconfined)
        return 0;
    if (host->held == NULL)
        return steps_perform(steps, (void *)host, failure);
    if (host->held->users_fd >= 0 && host->layout->image != NULL)
        return 0;
    return failure_note(failure, calls_restrict((void *)host), "load the job's seccomp filter",
                        NULL);
}

int confine_finish(const struct host *host, struct failure *failure)
{
    if (host->held == NULL)
        return 0;

    int status = host->held->users_fd >= 0 && host->layout->image != NULL
                     ? steps_perform(joining_steps, (void *)host, failure)
                     : 0;
    return status < 0 ? status : steps_perform(held_steps, (void *)host, failure);
}

int confine_executor(const struct host *host)
{
    int status = privileges_freeze((void *)host);

    if (status == 0)
        status = sysinfo_server_join(host->sysinfo_server_fd, &host->sysinfo_filter);

    return status < 0 ? status : filter_load(&host->executor_filter);
}

int confine_held_init(const struct host *host)
{
    int status = capabilities_bound((void *)host);

    if (status == 0)
        status = confine_executor(host);
    return status < 0 ? status : files_restrict((void *)host);
}

int confine_image_user(const struct host *host)
{
    return host->root_filter.program.len > 0 && getuid() == 0 ? filter_load(&host->root_filter) : 0;
}

int confine_inline(const struct host *host)
{
    int status = filter_load(&host->inline_filter);

    return status < 0 ? status : landlock_apply_for_inline(host->features.landlock_abi);
}
