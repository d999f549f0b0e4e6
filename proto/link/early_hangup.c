/* Before version 1.6, NNG takes EPIPE from a new connection to mean that the listener was closed,
 * so one peer that hangs up before the greeting stops the listener for good. This definition of
 * sendmsg takes the C library's place in the broker, and reports such a peer as ECONNRESET. */
#include <errno.h>
#include <nng/nng.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#if NNG_MAJOR_VERSION == 1 && NNG_MINOR_VERSION < 6
__attribute__((visibility("default"))) ssize_t sendmsg(int fd, const struct msghdr *message,
                                                       int flags)
{
    ssize_t sent = syscall(SYS_sendmsg, fd, message, flags);

    if (sent < 0 && errno == EPIPE)
        errno = ECONNRESET;
    return sent;
}
#endif
