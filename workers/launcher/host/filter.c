#include "workers/launcher/host/filter.h"

#include <fcntl.h>
#include <linux/membarrier.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/memory.h"

#define LOW_HALF 0xffffffffU
#define BINARY_TREE 2

/* What any job may call. Everything else answers ENOSYS, which runtimes know how to live with.
 * Left out on purpose: BPF, io_uring, keyrings, perf events, userfaultfd, vmsplice, modules,
 * file handles, and everything that sets the host's state. Names that an architecture lacks are
 * skipped. */
static const char job_calls[] =
    /* Descriptors */
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close "
    "close_range dup dup2 dup3 fcntl flock ioctl pipe pipe2 sendfile splice tee copy_file_range "
    "fadvise64 readahead fsync fdatasync sync_file_range "
    /* Files */
    "open openat openat2 creat access faccessat faccessat2 stat lstat fstat newfstatat statx "
    "statfs fstatfs getdents getdents64 readlink readlinkat getcwd chdir fchdir mkdir mkdirat "
    "rmdir unlink unlinkat rename renameat renameat2 link linkat symlink symlinkat mknod mknodat "
    "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat umask truncate ftruncate "
    "fallocate utime utimes utimensat futimesat getxattr lgetxattr fgetxattr listxattr llistxattr "
    "flistxattr setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr "
    /* Waiting */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    "epoll_pwait2 eventfd eventfd2 signalfd signalfd4 inotify_init inotify_init1 "
    "inotify_add_watch inotify_rm_watch futex futex_waitv pause restart_syscall "
    /* Memory */
    "brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall "
    "munlockall memfd_create membarrier get_mempolicy set_mempolicy mbind pkey_alloc pkey_free "
    "pkey_mprotect map_shadow_stack riscv_flush_icache "
    /* Processes */
    "clone fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid "
    "getpgrp setpgid getsid setsid set_tid_address set_robust_list get_robust_list rseq "
    "arch_prctl prctl pidfd_open ptrace process_vm_readv process_vm_writev getrlimit setrlimit "
    "prlimit64 getrusage times seccomp landlock_create_ruleset landlock_add_rule "
    "landlock_restrict_self "
    /* Scheduling */
    "sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
    "sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_get_priority_max "
    "sched_get_priority_min sched_rr_get_interval getpriority setpriority ioprio_get ioprio_set "
    "getcpu "
    /* Users and groups. Only an image has more than one of each. */
    "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid "
    "setresuid setresgid setfsuid setfsgid setgroups capget capset "
    /* Signals */
    "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending "
    "rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack "
    /* Time */
    "time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer "
    "setitimer timer_create timer_settime timer_gettime timer_getoverrun timer_delete "
    "timerfd_create timerfd_settime timerfd_gettime "
    /* Sockets. The kinds that can be created are decided below. */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
    "sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg "
    /* Communication between processes, within the sandbox's IPC namespace */
    "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open "
    "mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr "
    /* System information */
    "uname sysinfo getrandom";

/* An executor needs these calls to build a sandbox, and a job must not have them. */
static const char building_calls[] = "unshare mount open_tree move_mount fsopen fsconfig fsmount "
                                     "sethostname pivot_root umount2 setns";

static const int socket_families[] = {AF_UNIX, AF_INET, AF_INET6};

static const unsigned namespace_flags[] = {CLONE_NEWUSER,  CLONE_NEWNS,  CLONE_NEWPID,
                                           CLONE_NEWIPC,   CLONE_NEWUTS, CLONE_NEWNET,
                                           CLONE_NEWCGROUP};

/* The kernel reads these arguments as 32 bits, so the upper half must not affect the match. */
static struct scmp_arg_cmp argument_is(unsigned position, unsigned value)
{
    return (struct scmp_arg_cmp){position, SCMP_CMP_MASKED_EQ, LOW_HALF, value};
}

static int calls_add(scmp_filter_ctx rules, uint32_t action, const char *names)
{
    AUTO_FREE char *copy = string_copy(names);
    char *rest = copy;
    char *name;
    int status = 0;

    while (status == 0 && (name = strsep(&rest, " ")) != NULL) {
        int number = seccomp_syscall_resolve_name(name);
        if (number >= 0)
            status = seccomp_rule_add(rules, action, number, 0);
    }
    return status;
}

/* Other families reach rarely used kernel code, and vsock ignores network namespaces. */
static int sockets_allow(scmp_filter_ctx rules)
{
    int status = seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2,
                                  argument_is(0, AF_NETLINK), argument_is(2, NETLINK_ROUTE));

    for (size_t i = 0; status == 0 && i < COUNT_OF(socket_families); i++)
        status = seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(socket), 1,
                                  argument_is(0, (unsigned)socket_families[i]));
    if (status == 0)
        status = seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 1,
                                  argument_is(0, AF_UNIX));
    /* useradd and su go on if the kernel has no auditing, and give up on any other answer. */
    if (status == 0)
        status = seccomp_rule_add(rules, SCMP_ACT_ERRNO(EPROTONOSUPPORT), SCMP_SYS(socket), 2,
                                  argument_is(0, AF_NETLINK), argument_is(2, NETLINK_AUDIT));
    return status;
}

static int executor_rules_add(scmp_filter_ctx rules)
{
    int status = seccomp_attr_set(rules, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE);

    if (status == 0)
        status = calls_add(rules, SCMP_ACT_ALLOW, job_calls);
    if (status == 0)
        status = calls_add(rules, SCMP_ACT_ALLOW, building_calls);
    if (status == 0)
        status = calls_add(rules, SCMP_ACT_ALLOW, "clone3");
    return status < 0 ? status : sockets_allow(rules);
}

static int job_rules_add(scmp_filter_ctx rules)
{
    /* clone3 keeps its flags in memory, where a filter cannot see them. On ENOSYS the C library
     * falls back to clone. */
    int status = calls_add(rules, SCMP_ACT_ERRNO(ENOSYS), "clone3");

    if (status == 0)
        status = calls_add(rules, SCMP_ACT_ERRNO(EPERM), building_calls);
    for (size_t i = 0; status == 0 && i < COUNT_OF(namespace_flags); i++)
        status =
            seccomp_rule_add(rules, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                             SCMP_A0(SCMP_CMP_MASKED_EQ, namespace_flags[i], namespace_flags[i]));
    /* A job may not change its init's resource limits. Init runs as the job's user, so the job
     * could otherwise make it fail, and that would look like our fault. */
    if (status == 0)
        status = seccomp_rule_add(rules, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(prlimit64), 1,
                                  argument_is(0, 1));
    return status;
}

/* A job may not make set-id files in a host folder. Any user of the host could run such a file as
 * the folder's owner, who may be root. */
static int set_id_rules_add(scmp_filter_ctx rules)
{
    static const struct {
        const char *name;
        unsigned mode_position;
    } calls[] = {
        {"chmod", 1}, {"fchmod", 1}, {"fchmodat", 2}, {"fchmodat2", 2}, {"creat", 1},
        {"open", 2},  {"openat", 3}, {"mknod", 1},    {"mknodat", 2},
    };
    int status = 0;

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        int number = seccomp_syscall_resolve_name(calls[i].name);

        for (unsigned bit = S_ISGID; status == 0 && number >= 0 && bit <= S_ISUID; bit *= 2)
            status =
                seccomp_rule_add(rules, SCMP_ACT_ERRNO(EPERM), number, 1,
                                 SCMP_CMP(calls[i].mode_position, SCMP_CMP_MASKED_EQ, bit, bit));
    }
    return status;
}

/* openat2 keeps its mode in memory, where a filter cannot see it. Callers fall back to openat.
 * runsc does not, but it never makes a job's files with openat2. */
static int host_writer_rules_add(scmp_filter_ctx rules)
{
    int status = set_id_rules_add(rules);

    return status < 0 ? status : calls_add(rules, SCMP_ACT_ERRNO(ENOSYS), "openat2");
}

static int inline_rules_add(scmp_filter_ctx rules)
{
    return calls_add(rules, SCMP_ACT_ERRNO(EPERM), "clone fork vfork socket socketpair");
}

/* Without a cgroup, nothing could count the memory of a memfd that is mapped but closed, or of an
 * enlarged buffer. Programs fall back to /dev/shm, and treat a buffer's size as a hint. */
static int watchdog_rules_add(scmp_filter_ctx rules)
{
    int status = calls_add(rules, SCMP_ACT_ERRNO(ENOSYS), "memfd_create");

    if (status == 0)
        status = seccomp_rule_add(rules, SCMP_ACT_ERRNO(0), SCMP_SYS(setsockopt), 2,
                                  argument_is(1, SOL_SOCKET), argument_is(2, SO_SNDBUF));
    return status < 0 ? status
                      : seccomp_rule_add(rules, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(fcntl), 1,
                                         argument_is(1, F_SETPIPE_SZ));
}

static int affinity_rules_add(scmp_filter_ctx rules)
{
    return calls_add(rules, SCMP_ACT_ERRNO(EPERM), "sched_setaffinity");
}

/* A single fallocate could take the whole disk before the monitor notices. Without it, the C
 * library writes zeros, as it does on any file system that lacks the call. */
static int held_rules_add(scmp_filter_ctx rules)
{
    return seccomp_rule_add(rules, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(fallocate), 1,
                            SCMP_CMP(1, SCMP_CMP_MASKED_EQ, FALLOC_FL_PUNCH_HOLE, 0));
}

static int sysinfo_rules_add(scmp_filter_ctx rules)
{
    return calls_add(rules, SCMP_ACT_NOTIFY, "sysinfo");
}

/* runsc starts itself six times for one sandbox. Each time it registers for a barrier that only its
 * KVM platform uses, and the kernel takes about 10 ms over that. The call is skipped. */
static int runsc_rules_add(scmp_filter_ctx rules)
{
    return seccomp_rule_add(rules, SCMP_ACT_ERRNO(0), SCMP_SYS(membarrier), 1,
                            argument_is(0, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED));
}

static int program_export(scmp_filter_ctx rules, struct arena *arena, struct filter *ret_filter)
{
    AUTO_FD int fd = memfd_create("filter", MFD_CLOEXEC);
    char *code = NULL;
    size_t size = 0;
    int status = fd < 0 ? errno_status(fd) : seccomp_export_bpf(rules, fd);

    if (status == 0)
        status = errno_status(lseek(fd, 0, SEEK_SET));
    if (status == 0)
        status = fd_read_all(fd, arena, BPF_MAXINSNS * sizeof(struct sock_filter), &code, &size);
    if (status == 0)
        ret_filter->program = (struct sock_fprog){
            .len = (unsigned short)(size / sizeof(struct sock_filter)),
            .filter = (void *)code,
        };
    return status;
}

int filter_compile(unsigned parts, struct arena *arena, struct filter *ret_filter)
{
    static const struct {
        enum filter_part part;
        int (*add)(scmp_filter_ctx rules);
    } adders[] = {
        {FILTER_EXECUTOR, executor_rules_add},
        {FILTER_JOB, job_rules_add},
        {FILTER_HOST_WRITER, host_writer_rules_add},
        {FILTER_WATCHDOG, watchdog_rules_add},
        {FILTER_HELD, held_rules_add},
        {FILTER_INLINE, inline_rules_add},
        {FILTER_AFFINITY, affinity_rules_add},
        {FILTER_SYSINFO, sysinfo_rules_add},
        {FILTER_RUNSC, runsc_rules_add},
        {FILTER_RUNSC_WRITER, set_id_rules_add},
    };
    scmp_filter_ctx rules = memory_require(
        seccomp_init(parts & FILTER_EXECUTOR ? SCMP_ACT_ERRNO(ENOSYS) : SCMP_ACT_ALLOW));
    int status = seccomp_attr_set(rules, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);

    for (size_t i = 0; status == 0 && i < COUNT_OF(adders); i++)
        if (parts & adders[i].part)
            status = adders[i].add(rules);
    if (status == 0)
        status = program_export(rules, arena, ret_filter);
    seccomp_release(rules);
    return status;
}

static long program_load(const struct filter *filter, unsigned long flags)
{
    long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter->program);

    if (result >= 0 || errno != EACCES || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return result;
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter->program);
}

int filter_load(const struct filter *filter)
{
    return errno_status(program_load(filter, 0));
}

int filter_load_with_listener(const struct filter *filter, int *ret_listener_fd)
{
    *ret_listener_fd = (int)program_load(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    return errno_status(*ret_listener_fd);
}
