#include "workers/launcher/guest/ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/sandbox/network.h"

#define CONNECTIONS_MAX 256

/* The ports are opened as on the host, but the sockets come back to the agent itself. */
int ports_open(struct ports *ports, const uint16_t numbers[SANDBOX_PORTS_MAX])
{
    AUTO_FD int fd = -1;
    AUTO_FD int far_fd = -1;
    struct report report;

    if (numbers[0] == 0)
        return 0;

    int status = packet_pair(&fd, &far_fd);
    if (status == 0)
        status = network_open_ports(numbers, far_fd);
    fd_release(&far_fd);
    while (ports->listener_count < LISTENERS_MAX &&
           packet_receive(fd, &report, sizeof(report), &ports->listener_fds[ports->listener_count],
                          1) == 0)
        ports->listener_count++;
    return status;
}

size_t ports_wait(const struct ports *ports, struct pollfd waited[LISTENERS_MAX])
{
    if (tunnel_count_connections(ports->tunnel) >= CONNECTIONS_MAX)
        return 0;
    for (size_t i = 0; i < ports->listener_count; i++)
        waited[i] = (struct pollfd){ports->listener_fds[i], POLLIN};
    return ports->listener_count;
}

void ports_accept(struct ports *ports, int listener_fd)
{
    struct sockaddr_in6 address = {0};
    int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0)
        return;
    /* Both kinds of address have the family and the port in the same places. */
    getsockname(listener_fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    struct frame_connect connect = {address.sin6_family, ntohs(address.sin6_port)};
    uint32_t id = CONNECTION_ID_FIRST | ++ports->connection_number;
    tunnel_send(ports->tunnel, FRAME_CONNECT, id, &connect, sizeof(connect));
    stream_add(ports->tunnel, id, fd, true, UINT64_MAX);
}
