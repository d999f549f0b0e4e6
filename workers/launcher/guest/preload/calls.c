/* Corrects system calls that gVisor got wrong before November 2023. It refused the flag
 * AT_NO_AUTOMOUNT, which ls and stat pass in every call, and which means nothing there. Its setsid
 * returned 0, which Perl's callers take for a failure. This library is built without a C library,
 * and uses the one that the program has. */
#include <linux/fcntl.h>
#include <sys/syscall.h>

#include "workers/launcher/guest/preload/symbols.h"

long syscall(long number, ...);

EXPORTED int statx(int folder_fd, const char *path, int flags, unsigned mask, void *facts);
EXPORTED int fstatat(int folder_fd, const char *path, void *facts, int flags);
EXPORTED int fstatat64(int folder_fd, const char *path, void *facts, int flags);
EXPORTED int setsid(void);
EXPORTED const char *sanitizer_options(void) __asm__("__asan_default_options");

int statx(int folder_fd, const char *path, int flags, unsigned mask, void *facts)
{
    return (int)syscall(SYS_statx, folder_fd, path, flags & ~AT_NO_AUTOMOUNT, mask, facts);
}

int fstatat(int folder_fd, const char *path, void *facts, int flags)
{
    return (int)syscall(SYS_newfstatat, folder_fd, path, facts, flags & ~AT_NO_AUTOMOUNT);
}

int fstatat64(int folder_fd, const char *path, void *facts, int flags)
{
    return (int)syscall(SYS_newfstatat, folder_fd, path, facts, flags & ~AT_NO_AUTOMOUNT);
}

int setsid(void)
{
    return syscall(SYS_setsid) < 0 ? -1 : (int)syscall(SYS_getpid);
}

/* AddressSanitizer would otherwise refuse to start, because it is not the first library. */
const char *sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}
