#include "workers/launcher/protocol/monitor_link.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/packet.h"

int monitor_link_open(struct monitor_link *link, int monitor_fd, const struct order *order,
                      struct disk_status *ret_disk)
{
    struct monitor_request request = {getpid(), order->write_bytes, order->writes_only_that};
    struct monitor_notice notice;
    AUTO_FD int far_fd = -1;
    int status = packet_pair(&link->fd, &far_fd);

    if (status == 0)
        status = packet_send(monitor_fd, &request, sizeof(request), &far_fd, 1);
    fd_release(&far_fd);
    if (status == 0)
        status = packet_receive(link->fd, &notice, sizeof(notice), NULL, 0);
    if (status == 0)
        *ret_disk = notice.disk;
    return status;
}

static void notice_take(struct monitor_link *link)
{
    struct monitor_notice notice;

    if (packet_receive(link->fd, &notice, sizeof(notice), NULL, 0) < 0)
        fd_release(&link->fd);
    else if (notice.kind == NOTICE_PAUSED)
        link->paused_since_us = notice.at_us;
    else if (notice.kind == NOTICE_CONTINUED)
        link->paused_us += notice.at_us - TAKE(link->paused_since_us, 0);
    else
        link->is_over_quota = true;
}

void monitor_link_receive(struct monitor_link *link)
{
    while (link->fd >= 0 && fd_await_readable(link->fd, 0))
        notice_take(link);
}

void monitor_link_finish(struct monitor_link *link)
{
    if (link->fd >= 0)
        shutdown(link->fd, SHUT_WR);
    while (link->fd >= 0)
        notice_take(link);
}

int64_t monitor_link_paused_us(const struct monitor_link *link, int64_t now_us)
{
    return link->paused_us +
           (link->paused_since_us != 0 ? MAX(now_us - link->paused_since_us, 0) : 0);
}

/* The address goes through /proc/self/fd, because the folder's own path may be too long for a
 * socket's address. */
struct sockaddr_un monitor_address(int folder_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" MONITOR_SOCKET_NAME,
             folder_fd);
    return address;
}

static int socket_open(int folder_fd, int *ret_fd)
{
    struct sockaddr_un address = monitor_address(folder_fd);

    unlinkat(folder_fd, MONITOR_SOCKET_NAME, 0);
    *ret_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(*ret_fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return errno_status(-1);
    return errno_status(listen(*ret_fd, 1));
}

int monitor_listen(int folder_fd, int *ret_fd)
{
    int status = errno_status(flock(folder_fd, LOCK_EX));

    if (status == 0)
        status = socket_open(folder_fd, ret_fd);
    flock(folder_fd, LOCK_UN);
    return status;
}

static int purpose_send(int fd, enum monitor_purpose purpose)
{
    return packet_send(fd, &purpose, sizeof(purpose), NULL, 0);
}

int monitor_pause_sandbox(int folder_fd, enum monitor_purpose purpose, int *ret_fd)
{
    struct sockaddr_un address = monitor_address(folder_fd);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct monitor_notice notice;

    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return errno == ENOENT || errno == ECONNREFUSED ? 0 : errno_status(-1);
    /* A monitor hangs up only when its sandbox has no process left. */
    if (purpose_send(fd, purpose) == 0 && packet_receive(fd, &notice, sizeof(notice), NULL, 0) == 0)
        *ret_fd = TAKE_FD(fd);
    return 0;
}

int monitor_suspend_sandbox(int folder_fd, int *ret_fd)
{
    struct sockaddr_un address = monitor_address(folder_fd);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int status = errno_status(connect(fd, (struct sockaddr *)&address, sizeof(address)));

    if (status == 0)
        status = purpose_send(fd, MONITOR_SUSPENDING);
    if (status == 0)
        *ret_fd = TAKE_FD(fd);
    return status;
}
