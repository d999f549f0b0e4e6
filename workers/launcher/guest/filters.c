/* The filters are not built with libseccomp, which cannot compare one argument with two values.
 * gVisor has only one set of system calls, and runs only on processors that store a low half first.
 */
#include "workers/launcher/guest/filters.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"

#define LOW_HALF(member) offsetof(struct seccomp_data, member)
#define HIGH_HALF(member) (LOW_HALF(member) + sizeof(uint32_t))
#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define SKIP_IF(value, if_equal, if_not) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

/* Each instruction has its own line, so that the skips can be counted. */
/* clang-format off */

/* The first argument of each of these calls is the real id, and -1 leaves that as it is. */
static struct sock_filter real_user_code[] = {
    LOAD(LOW_HALF(nr)),
    SKIP_IF(SYS_setuid, 2, 0),
    SKIP_IF(SYS_setreuid, 1, 0),
    SKIP_IF(SYS_setresuid, 0, 4),
    LOAD(LOW_HALF(args[0])),
    SKIP_IF(0, 2, 0),
    SKIP_IF(UINT32_MAX, 1, 0),
    RETURN(SECCOMP_RET_ERRNO | EPERM),
    RETURN(SECCOMP_RET_ALLOW),
};

/* An error number of 0 makes the call return 0. */
static struct sock_filter empty_writes_code[] = {
    LOAD(LOW_HALF(nr)),
    SKIP_IF(SYS_write, 0, 8),
    LOAD(LOW_HALF(args[2])),
    SKIP_IF(0, 0, 6),
    LOAD(HIGH_HALF(args[2])),
    SKIP_IF(0, 0, 4),
    LOAD(LOW_HALF(args[0])),
    SKIP_IF(STDOUT_FILENO, 1, 0),
    SKIP_IF(STDERR_FILENO, 0, 1),
    RETURN(SECCOMP_RET_ERRNO | 0),
    RETURN(SECCOMP_RET_ALLOW),
};
/* clang-format on */

struct filter filter_for_real_user(void)
{
    return (struct filter){{COUNT_OF(real_user_code), real_user_code}};
}

struct filter filter_for_empty_writes(void)
{
    return (struct filter){{COUNT_OF(empty_writes_code), empty_writes_code}};
}
