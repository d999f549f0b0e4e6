/* Answers a write of no bytes to a terminal, which would block for ever in an old gVisor. The
 * filter in guest/filters.h does that for every program, but it cannot tell which descriptors are
 * terminals, so it knows only standard output and error. */
#include <dlfcn.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "workers/launcher/guest/preload/symbols.h"

typedef ssize_t write_fn(int fd, const void *bytes, size_t size);
typedef ssize_t writev_fn(int fd, const struct iovec *parts, int count);

/* Every release of the C library has its own `write` under this second name. */
write_fn library_write __asm__("__write");

static ssize_t kernel_writev(int fd, const struct iovec *parts, int count)
{
    return syscall(SYS_writev, fd, parts, count);
}

static write_fn *next_write = library_write;
static writev_fn *next_writev = kernel_writev;

/* A sanitizer may have its own version of each function. They are looked up at the start, because
 * a signal handler may write but may not call dlsym. */
__attribute__((constructor)) static void next_functions_find(void)
{
    if (dlsym == NULL)
        return;
    next_write = __extension__(write_fn *) dlsym(RTLD_NEXT, "write");
    next_writev = __extension__(writev_fn *) dlsym(RTLD_NEXT, "writev");
}

static bool parts_are_empty(const struct iovec *parts, int count)
{
    for (int i = 0; i < count; i++)
        if (parts[i].iov_len > 0)
            return false;
    return count >= 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED ssize_t write(int fd, const void *bytes, size_t size)
{
    return size == 0 && isatty(fd) ? 0 : next_write(fd, bytes, size);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED ssize_t writev(int fd, const struct iovec *parts, int count)
{
    return parts_are_empty(parts, count) && isatty(fd) ? 0 : next_writev(fd, parts, count);
}
