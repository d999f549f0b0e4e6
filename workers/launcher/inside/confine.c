#include "workers/launcher/inside/confine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "workers/launcher/grafts.h"
#include "workers/launcher/inside/landlock.h"
#include "workers/launcher/step.h"

int user_assume(void)
{
    if (setresgid(SANDBOX_USER_ID, SANDBOX_USER_ID, SANDBOX_USER_ID) < 0)
        return -errno;
    return errno_status(setresuid(SANDBOX_USER_ID, SANDBOX_USER_ID, SANDBOX_USER_ID));
}

int descriptors_close_except(int kept_fd)
{
    if (close_range(0, (unsigned)kept_fd - 1, 0) < 0)
        return -errno;
    return errno_status(close_range((unsigned)kept_fd + 1, ~0U, 0));
}

int oom_volunteer(void *context)
{
    return file_set(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
}

static int capabilities_bound(void *context)
{
    int capability = 0;

    /* EINVAL marks the end of the capabilities that this kernel has. */
    while (prctl(PR_CAPBSET_DROP, capability) == 0)
        capability++;
    return errno != EINVAL || capability == 0 ? -errno : 0;
}

static int capabilities_drop(void *context)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return errno_status(syscall(SYS_capset, &header, none));
}

static int calls_restrict(void *context)
{
    const struct host *host = context;

    return filter_load(grafts_write_host(host->layout) ? &host->host_writer_filter
                                                       : &host->job_filter);
}

static int files_restrict(void *context)
{
    const struct host *host = context;

    return landlock_apply(host->abilities.landlock_abi, host->layout,
                          host->holding != NULL ? &host->cgroups : NULL);
}

/* Other jobs are running, and must not trace what has yet to become a program. */
static int user_become_unseen(void *context)
{
    return prctl(PR_SET_DUMPABLE, 0) < 0 ? -errno : user_assume();
}

static const struct step held_steps[] = {
    {"become the sandbox's user", user_become_unseen},
    {"drop capabilities", capabilities_drop},
    {"load the job's seccomp filter", calls_restrict},
    {0},
};

static const struct step steps[] = {
    {"bound capabilities", capabilities_bound},
    {"drop capabilities", capabilities_drop},
    {"load the job's seccomp filter", calls_restrict},
    {"apply Landlock", files_restrict},
    {0},
};

int confine(const struct host *host, struct failure *failure)
{
    if (host->abilities.is_unconfined)
        return 0;
    return steps_perform(host->holding != NULL ? held_steps : steps, (void *)host, failure);
}

int confine_keeper(const struct host *host)
{
    int status = capabilities_bound(NULL);

    if (status == 0)
        status = filter_load(&host->lane_filter);
    return status < 0 ? status : files_restrict((void *)host);
}

int confine_inline(const struct host *host)
{
    int status = filter_load(&host->inline_filter);

    return status < 0 ? status : landlock_apply_for_inline(host->abilities.landlock_abi);
}
