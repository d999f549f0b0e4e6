#include "workers/launcher/guest/real_user.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "base/memory.h"

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define SKIP_IF(value, if_equal, if_not) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not)

/* The first argument of each of these calls is the real id, and -1 leaves that as it is. libseccomp
 * cannot compare one argument with two values. gVisor has only one set of system calls, and runs
 * only on processors that store an argument's low half first. */
static struct sock_filter code[] = {
    LOAD(nr),
    SKIP_IF(SYS_setuid, 2, 0),
    SKIP_IF(SYS_setreuid, 1, 0),
    SKIP_IF(SYS_setresuid, 0, 4),
    LOAD(args[0]),
    SKIP_IF(0, 2, 0),
    SKIP_IF(UINT32_MAX, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

struct filter real_user_filter(void)
{
    return (struct filter){{COUNT_OF(code), code}};
}
