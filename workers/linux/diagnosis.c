#include "workers/linux/diagnosis.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"
#include "workers/launcher/protocol/protocol.h"

/* A cause applies if the error and the step match, and the kernel's file at `path` contains `sign`.
 * The first cause that applies is reported. */
static const struct cause {
    int error_numbers[2];
    const char *step; /* NULL for any. */
    const char *path; /* NULL if the step and the error are enough to identify the cause. */
    const char *sign;
    const char *cure;
} causes[] = {
    {{EPERM, EACCES},
     NULL,
     "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
     "1\n",
     "AppArmor restricts user namespaces here, as on Ubuntu 24.04. Give sandgate-launcher a "
     "profile with 'sudo sandgate doctor --fix', or run as root"},
    {{EPERM},
     NULL,
     "/proc/sys/kernel/unprivileged_userns_clone",
     "0\n",
     "User namespaces are turned off. Set kernel.unprivileged_userns_clone=1, or run as root"},
    {{ENOSPC},
     NULL,
     NULL,
     NULL,
     "The host allows no more namespaces. Raise user.max_user_namespaces, or the other "
     "user.max_*_namespaces setting for this step"},
    {{EPERM},
     "mount /proc",
     NULL,
     NULL,
     "Parts of /proc are masked, as in a container. Start it with "
     "'--security-opt systempaths=unconfined', or with 'procMount: Unmasked' in Kubernetes"},
    {{EPERM, ENOSYS},
     NULL,
     "/proc/self/status",
     "Seccomp:\t2\n",
     "A seccomp profile forbids it, as a container's default one does. Start the container with "
     "'--security-opt seccomp=unconfined --security-opt apparmor=unconfined'"},
    {{ENODEV, ENOENT},
     "share the devices",
     NULL,
     NULL,
     "One of null, zero, full, random, urandom and tty in the host's /dev is missing, or is not a "
     "device. Make it again with mknod, or restart the host"},
    {{ENOSYS}, NULL, NULL, NULL, "The kernel is too old. Sandgate needs Linux 5.15 or later"},
    {{ENOMEM, EAGAIN},
     NULL,
     NULL,
     NULL,
     "The host is short of memory or processes. Free some, or use fewer --slots"},
    {{ETIMEDOUT, EPIPE},
     "start sandgate-launcher",
     NULL,
     NULL,
     "Check that the folders of the job's profile can be listed, and run 'sandgate doctor'"},
    {{EMFILE, ENFILE}, NULL, NULL, NULL, "Raise the limit on open files, or use fewer --slots"},
};

static bool cause_fits(const struct cause *cause, const struct failure *failure)
{
    char text[4096];

    if (failure->error_number != cause->error_numbers[0] &&
        failure->error_number != cause->error_numbers[1])
        return false;
    if (cause->step != NULL && !text_equal(cause->step, failure->step))
        return false;
    return cause->path == NULL || (file_peek(AT_FDCWD, cause->path, text, sizeof(text)) == 0 &&
                                   strstr(text, cause->sign) != NULL);
}

int diagnosis_explain(const struct failure *failure, struct error *error)
{
    const char *cure = "Sandgate needs Linux 5.15 or later, with user namespaces and seccomp, "
                       "outside any chroot. The kernel's log may say what refused";

    if (text_equal(failure->step, STEP_GVISOR))
        return error_set(error, ERROR_GVISOR_FAILED, failure->path);
    if (text_equal(failure->step, STEP_VIEW_LOCKS))
        return error_set(error, ERROR_GVISOR_VIEW_LOCKS, failure->path);
    if (text_equal(failure->step, STEP_SHARED_PROC))
        return error_set(error, ERROR_GVISOR_SHARED_PROC, failure->path);
    if (text_equal(failure->step, STEP_OWNERSHIP))
        return error_set(
            error, ERROR_ACCESS_UNENFORCEABLE, strrchr(failure->path, '/') + 1,
            "what a job writes there would not belong to the folder's owner",
            "Run the worker as that owner; or as root, with the folder on ext4, XFS or Btrfs");
    for (size_t i = COUNT_OF(causes); i-- > 0;)
        if (cause_fits(&causes[i], failure))
            cure = causes[i].cure;
    return error_set(error, ERROR_SETUP_FAILED, failure->step, strerror(failure->error_number),
                     cure);
}

char *diagnosis_describe(const struct failure *failure, struct arena *arena)
{
    if (failure->error_number == 0)
        return arena_format(arena, "cannot %s (%s)", failure->step, failure->path);
    return arena_format(arena, "cannot %s%s%s (%s)", failure->step,
                        text_is_empty(failure->path) ? "" : " ", failure->path,
                        strerror(failure->error_number));
}

const char *diagnosis_cgroup_cure(void)
{
    if (access("/sys/fs/cgroup/cgroup.controllers", F_OK) < 0)
        return "This host has cgroup v1, which only root can use. Run the worker as root.";
    if (access("/run/systemd/system", F_OK) == 0)
        return "Run the worker in a systemd unit with Delegate=yes, or in a login session that has "
               "a user bus (package dbus-user-session).";
    return "Give the worker's user a cgroup with the memory and pids controllers, and start the "
           "worker in it. In a container, mount /sys/fs/cgroup writable.";
}
