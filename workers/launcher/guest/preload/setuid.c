/* Programs load this library where the agent has taken away their right to change user. It only
 * explains the kernel's refusal. A call that succeeds there changes nothing, so it need not be
 * repeated in the other threads, as the C library would do. */
#include <errno.h>
#include <sys/syscall.h>
#include <sys/types.h>

#define EXPORTED __attribute__((visibility("default")))
#define STDERR_FD 2
#define UNCHANGED ((uid_t)-1)

long syscall(long number, ...);

EXPORTED int setuid(uid_t user);
EXPORTED int seteuid(uid_t effective);
EXPORTED int setreuid(uid_t real, uid_t effective);
EXPORTED int setresuid(uid_t real, uid_t effective, uid_t saved);

static const char explanation[] =
    "sandgate: A program cannot change its user here, because this runsc would let two users read "
    "each other's variables and output. Install a current runsc, run the job itself as that user, "
    "or give the profile 'shared_proc: true' if the users may trust each other.\n";

/* A user other than root would be refused on any kernel. */
static int refusal_explain(long result)
{
    if (result < 0 && errno == EPERM && syscall(SYS_getuid) == 0) {
        syscall(SYS_write, STDERR_FD, explanation, sizeof(explanation) - 1);
        errno = EPERM;
    }
    return (int)result;
}

int setuid(uid_t user)
{
    return refusal_explain(syscall(SYS_setuid, user));
}

int seteuid(uid_t effective)
{
    return refusal_explain(syscall(SYS_setresuid, UNCHANGED, effective, UNCHANGED));
}

int setreuid(uid_t real, uid_t effective)
{
    return refusal_explain(syscall(SYS_setreuid, real, effective));
}

int setresuid(uid_t real, uid_t effective, uid_t saved)
{
    return refusal_explain(syscall(SYS_setresuid, real, effective, saved));
}
