#include "base/packet.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"

/* Each packet starts with a bit mask that says which positions in `fds` have a descriptor. */

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(PACKET_FDS_MAX * sizeof(int))];
};

int packet_pair(int *ret_one_fd, int *ret_other_fd)
{
    int fds[2];
    int status = errno_status(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds));

    if (status == 0) {
        *ret_one_fd = fds[0];
        *ret_other_fd = fds[1];
    }
    return status;
}

int packet_send(int socket_fd, const void *packet, size_t size, const int *fds, size_t fd_count)
{
    union control control = {.bytes = {0}};
    uint64_t mask = 0;
    size_t fd_bytes = 0;

    assert(fd_count <= PACKET_FDS_MAX);
    for (size_t i = 0; i < fd_count; i++) {
        if (fds[i] < 0)
            continue;
        mask |= 1U << i;
        memcpy(control.bytes + CMSG_LEN(fd_bytes), &fds[i], sizeof(int));
        fd_bytes += sizeof(int);
    }
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    control.header.cmsg_len = CMSG_LEN(fd_bytes);

    struct iovec parts[] = {{&mask, sizeof(mask)}, {(void *)packet, size}};
    struct msghdr message = {
        .msg_iov = parts,
        .msg_iovlen = COUNT_OF(parts),
        .msg_control = &control,
        .msg_controllen = fd_bytes > 0 ? CMSG_SPACE(fd_bytes) : 0,
    };
    return errno_status(TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL)));
}

int packet_receive(int socket_fd, void *packet, size_t size, int *fds, size_t fd_count)
{
    union control control = {.bytes = {0}};
    uint64_t mask = 0;
    struct iovec parts[] = {{&mask, sizeof(mask)}, {packet, size}};
    struct msghdr message = {
        .msg_iov = parts,
        .msg_iovlen = COUNT_OF(parts),
        .msg_control = &control,
        .msg_controllen = fd_count > 0 ? CMSG_LEN(fd_count * sizeof(int)) : 0,
    };

    for (size_t i = 0; i < fd_count; i++)
        fds[i] = -1;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC));
    /* If the peer closed without reading all its packets, the kernel reports this error once,
     * before the packets that the peer sent. */
    if (got < 0 && errno == ECONNRESET)
        got = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC));
    if (got <= 0)
        return got == 0 ? -EPIPE : errno_status(got);

    size_t at = CMSG_LEN(0);
    for (size_t i = 0; i < fd_count && at < control.header.cmsg_len; i++) {
        if (mask & (1U << i)) {
            memcpy(&fds[i], control.bytes + at, sizeof(int));
            at += sizeof(int);
        }
    }
    if ((size_t)got == sizeof(mask) + size && !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        return 0;
    fds_release(fds, fd_count);
    return -EPROTO;
}

void fds_release(int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fd_release(&fds[i]);
}
