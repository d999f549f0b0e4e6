/* Programs load this library where guest/filters.h keeps root from becoming another user. It
 * explains the kernel's refusal, and keeps apt from asking. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workers/launcher/files/apt.h"
#include "workers/launcher/guest/preload/symbols.h"

/* A program has this symbol if it uses apt's library. */
extern const char *apt_version __asm__("pkgVersion") __attribute__((weak));

typedef int change_fn(uid_t first, uid_t second, uid_t third);

static const char explanation[] =
    "sandgate: Root cannot become another user here, because this runsc would let the two read "
    "each other's variables and output. Install a current runsc, run the job itself as that user, "
    "or give the profile 'shared_proc: true' if the users may trust each other.\n";

/* The C library's own function is preferred, because it changes every thread. Each function ignores
 * the arguments that it does not take. */
static int user_change(const char *name, long number, uid_t first, uid_t second, uid_t third)
{
    change_fn *own = dlsym != NULL ? __extension__(change_fn *) dlsym(RTLD_NEXT, name) : NULL;
    int result =
        own != NULL ? own(first, second, third) : (int)syscall(number, first, second, third);

    if (result < 0 && errno == EPERM && getuid() == 0 && first != 0 && first != (uid_t)-1) {
        (void)!write(STDERR_FILENO, explanation, sizeof(explanation) - 1);
        errno = EPERM;
    }
    return result;
}

EXPORTED int setuid(uid_t uid)
{
    return user_change("setuid", SYS_setuid, uid, 0, 0);
}

EXPORTED int setreuid(uid_t ruid, uid_t euid)
{
    return user_change("setreuid", SYS_setreuid, ruid, euid, 0);
}

EXPORTED int setresuid(uid_t ruid, uid_t euid, uid_t suid)
{
    return user_change("setresuid", SYS_setresuid, ruid, euid, suid);
}

/* The job had this variable, but a program such as sudo may have removed it. */
__attribute__((constructor)) static void apt_configure(void)
{
    if (&apt_version != NULL)
        setenv(APT_CONFIG_VARIABLE, APT_CONFIG_PATH, 0);
}
