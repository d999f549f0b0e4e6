#include "workers/launcher/host/sysinfo_server.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "base/child.h"
#include "base/file.h"
#include "base/packet.h"

/* Returns false if the caller has no limit, or the host has less memory than that. */
static bool answer_make(pid_t pid, struct sysinfo *answer)
{
    struct rlimit limit;

    if (prlimit(pid, RLIMIT_RSS, NULL, &limit) < 0 || sysinfo(answer) < 0 ||
        limit.rlim_cur / answer->mem_unit >= answer->totalram)
        return false;

    answer->totalram = limit.rlim_cur / answer->mem_unit;
    answer->freeram = answer->totalram;
    answer->sharedram = answer->bufferram = answer->totalswap = answer->freeswap = 0;
    return true;
}

/* The caller may have died, and another process may have its pid. So we first open its memory, and
 * only then ask the kernel whether that same caller is still waiting. */
static bool answer_write(int listener_fd, struct seccomp_notif *call, const struct sysinfo *answer)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%u/mem", call->pid);
    AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd >= 0 && ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0 &&
           pwrite(fd, answer, sizeof(*answer), (off_t)call->data.args[0]) == sizeof(*answer);
}

static void call_serve(int listener_fd)
{
    struct seccomp_notif call = {0};
    struct sysinfo answer;

    if (ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;

    bool is_answered =
        answer_make((pid_t)call.pid, &answer) && answer_write(listener_fd, &call, &answer);
    struct seccomp_notif_resp reply = {call.id,
                                       .flags = is_answered ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

static int watch_add(int epoll_fd, int fd)
{
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

/* Each listener and the socket are watched until they hang up. */
static _Noreturn void server_main(int socket_fd)
{
    if (descriptors_close_except(socket_fd) < 0)
        _exit(EXIT_FAILURE);

    int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    size_t watched =
        watch_add(epoll_fd, socket_fd) == 0 && packet_send(socket_fd, "", 1, NULL, 0) == 0;

    while (watched > 0) {
        struct epoll_event event;
        int listener_fd = -1;
        char unused;

        if (epoll_wait(epoll_fd, &event, 1, -1) <= 0)
            continue;
        if (event.data.fd == socket_fd &&
            packet_receive(socket_fd, &unused, 1, &listener_fd, 1) != -EPIPE) {
            watched += watch_add(epoll_fd, listener_fd) == 0;
        } else if (event.data.fd != socket_fd && (event.events & EPOLLIN)) {
            call_serve(event.data.fd);
        } else {
            epoll_ctl(epoll_fd, EPOLL_CTL_DEL, event.data.fd, NULL);
            close(event.data.fd);
            watched--;
        }
    }
    _exit(EXIT_SUCCESS);
}

static int filter_try(void *filter)
{
    AUTO_FD int listener_fd = -1;

    return filter_load_with_listener(filter, &listener_fd);
}

bool sysinfo_server_is_possible(const struct filter *filter)
{
    return child_run(filter_try, (void *)filter) == 0;
}

int sysinfo_server_start(int *ret_fd)
{
    AUTO_FD int server_fd = -1;
    int status = packet_pair(ret_fd, &server_fd);
    pid_t pid = status == 0 ? fork() : -1;

    if (pid == 0)
        server_main(server_fd);
    if (pid < 0)
        return status < 0 ? status : errno_status(pid);

    /* The server sends one byte when it is ready. */
    fd_release(&server_fd);
    return packet_receive(*ret_fd, &(char){0}, 1, NULL, 0);
}

int sysinfo_server_join(int server_fd, const struct filter *filter)
{
    AUTO_FD int socket_fd = server_fd;
    AUTO_FD int listener_fd = -1;

    if (socket_fd < 0)
        return 0;

    int status = filter_load_with_listener(filter, &listener_fd);
    return status < 0 ? status : packet_send(socket_fd, "", 1, &listener_fd, 1);
}
