#include "workers/launcher/inside/confine.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/file.h"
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

static int capabilities_drop(void *context)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    int capability = 0;

    /* EINVAL marks the end of the capabilities that this kernel has. */
    while (prctl(PR_CAPBSET_DROP, capability) == 0)
        capability++;
    if (errno != EINVAL || capability == 0)
        return -errno;
    return errno_status(syscall(SYS_capset, &header, none));
}

static int calls_restrict(void *context)
{
    return filter_load(&((const struct host *)context)->job_filter);
}

static int files_restrict(void *context)
{
    const struct host *host = context;

    return landlock_apply(host->abilities.landlock_abi, host->layout);
}

static const struct step steps[] = {
    {"drop capabilities", capabilities_drop},
    {"load the job's seccomp filter", calls_restrict},
    {"apply Landlock", files_restrict},
    {0},
};

int confine(const struct host *host, struct failure *failure)
{
    return host->abilities.is_unconfined ? 0 : steps_perform(steps, (void *)host, failure);
}

int confine_inline(const struct host *host)
{
    int status = filter_load(&host->inline_filter);

    return status < 0 ? status : landlock_apply_for_inline(host->abilities.landlock_abi);
}
