/* Linked into a copy of the launcher with --wrap, so that each call that isolates can be failed.
 *
 * A place is a function and the address that it is called from. With FAULT_LOG, every place that
 * is reached before the first job runs is noted in that file. With FAULT_PLACE, every call from
 * that place fails. */
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/text.h"

#define PLACE_SIZE 48
#define PLACES_MAX 1024

/* Shared memory, since the launcher's children close their descriptors. */
static struct run_log {
    char places[PLACES_MAX][PLACE_SIZE];
    atomic_uint count;
    atomic_bool has_run;
} * run_log;

static const char *doomed_place;

__attribute__((constructor)) static void faults_init(void)
{
    const char *path = getenv("FAULT_LOG");
    AUTO_FD int fd = path != NULL ? open(path, O_RDWR | O_CLOEXEC) : -1;

    doomed_place = getenv("FAULT_PLACE");
    if (fd >= 0)
        run_log = mmap(NULL, sizeof(*run_log), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static void place_note(const char *place)
{
    for (size_t i = 0; i < PLACES_MAX; i++)
        if (text_equal(run_log->places[i], place))
            return;
    text_copy(run_log->places[atomic_fetch_add(&run_log->count, 1) % PLACES_MAX], PLACE_SIZE,
              place);
}

static bool place_fails(const char *function, const char *caller)
{
    char place[PLACE_SIZE];

    snprintf(place, sizeof(place), "%s@%td", function, caller - (const char *)faults_init);
    if (run_log != NULL && !run_log->has_run)
        place_note(place);
    return doomed_place != NULL && text_equal(place, doomed_place);
}

int __real_execvp(const char *file, char *const argv[]);
int __wrap_execvp(const char *file, char *const argv[]);
int __wrap_execvp(const char *file, char *const argv[])
{
    if (run_log != NULL)
        run_log->has_run = true;
    return __real_execvp(file, argv);
}

/* All of these take integers and pointers, which are passed in registers whatever their number. */
#define WRAP(function, failure) WRAP_IF(true, function, failure)
#define WRAP_IF(condition, function, failure)                                     \
    long __real_##function(long, long, long, long, long, long);                   \
    long __wrap_##function(long a, long b, long c, long d, long e, long f);       \
    long __wrap_##function(long a, long b, long c, long d, long e, long f)        \
    {                                                                             \
        if (!(condition) || !place_fails(#function, __builtin_return_address(0))) \
            return __real_##function(a, b, c, d, e, f);                           \
        errno = EIO;                                                              \
        return (failure);                                                         \
    }

/* tests/meson.build lists the same names. */
WRAP(chdir, -1)
WRAP(close_range, -1)
WRAP(fchownat, -1)
WRAP(fsconfig, -1)
WRAP(fsmount, -1)
WRAP(fsopen, -1)
WRAP(ioctl, -1)
WRAP(mkdirat, -1)
WRAP(mount, -1)
WRAP(mount_setattr, -1)
WRAP(move_mount, -1)
WRAP(prctl, -1)
WRAP(setgroups, -1)
WRAP(sethostname, -1)
WRAP(setresgid, -1)
WRAP(setresuid, -1)
WRAP(setrlimit, -1)
WRAP(setsid, -1)
WRAP(signalfd, -1)
WRAP(symlink, -1)
/* libseccomp's questions about the kernel's features isolate nothing. */
WRAP_IF(a != SYS_seccomp || (b == SECCOMP_SET_MODE_FILTER && d != 0), syscall, -1)
WRAP(umount2, -1)
WRAP(unshare, -1)
WRAP(cgroup_file_write_number, -EIO)
WRAP(fd_copy_sparse, -EIO)
WRAP(fd_write_all, -EIO)
WRAP(file_create, -EIO)
WRAP(file_set, -EIO)
WRAP(seccomp_export_bpf, -EIO)
