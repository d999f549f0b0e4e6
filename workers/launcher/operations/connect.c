/* Carries out Connect. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/file.h"
#include "workers/launcher/operations/file_call.h"
#include "workers/launcher/process/pump.h"

static int address_connect(const void *address, socklen_t size, int *ret_fd)
{
    const struct sockaddr *named = address;
    AUTO_FD int fd = socket(named->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, named, size) < 0)
        return errno_status(-1);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *ret_fd = TAKE_FD(fd);
    return 0;
}

/* The relay ends when the server has closed its side. */
static void streams_relay(int fd)
{
    struct pump input = {STDIN_FILENO, fd};
    struct pump output = {fd, STDOUT_FILENO};

    signal(SIGPIPE, SIG_IGN);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);

    while (!output.is_over) {
        struct pollfd waited[] = {pump_wait(&input), pump_wait(&output)};

        poll(waited, COUNT_OF(waited), -1);
        if (pump_turn(&input) && input.is_over)
            shutdown(fd, SHUT_WR);
        pump_turn(&output);
    }
}

int connect_perform(struct file_call *call, const PbConnectRequest *request)
{
    uint16_t port = (uint16_t)request->port;
    struct sockaddr_in version4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 version6 = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    AUTO_FD int fd = -1;
    int status = address_connect(&version4, sizeof(version4), &fd);

    if (status < 0 && address_connect(&version6, sizeof(version6), &fd) < 0) {
        call->ending = ENDING_PORT_CLOSED;
        call->path = arena_format(call->arena, "%u", port);
        return status;
    }
    streams_relay(fd);
    return 0;
}
