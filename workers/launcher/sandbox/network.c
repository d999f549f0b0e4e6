#include "workers/launcher/sandbox/network.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"
#include "workers/launcher/protocol/protocol.h"

static const struct gauge {
    const char *path;
    bool first_line_only; /* The file's other lines count the whole host. */
    bool is_optional;     /* The file is missing if the host has no IPv6. */
} counters[NETWORK_GAUGE_COUNT] = {
    {"/proc/self/net/sockstat", .first_line_only = true},
    {"/proc/self/net/snmp"},

    {"/proc/self/net/snmp6", .is_optional = true},
    {"/proc/self/net/ip6_flowlabel", .is_optional = true},
};

static int counters_read(const struct network *network, char reading[NETWORK_READING_BYTES])
{
    size_t used = 0;

    for (size_t i = 0; i < NETWORK_GAUGE_COUNT; i++) {
        if (network->gauge_fds[i] < 0)
            continue;
        int status = fd_peek(network->gauge_fds[i], reading + used, NETWORK_READING_BYTES - used);
        if (status < 0)
            return status;
        used += strcspn(reading + used, counters[i].first_line_only ? "\n" : "");
        if (used + 1 >= NETWORK_READING_BYTES)
            return -EOVERFLOW;
    }
    reading[used] = '\0';
    return 0;
}

static bool network_is_unused(const struct network *network)
{
    char reading[NETWORK_READING_BYTES];

    return counters_read(network, reading) == 0 && strcmp(reading, network->first_reading) == 0;
}

int network_raise_loopback(void)
{
    AUTO_FD int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};

    return errno_status(fd < 0 ? fd : ioctl(fd, SIOCSIFFLAGS, &request));
}

/* If the counters cannot be opened, the namespace is still usable, but only for one job. */
static bool counters_open(struct network *network)
{
    bool complete = true;

    for (size_t i = 0; i < NETWORK_GAUGE_COUNT; i++) {
        network->gauge_fds[i] = open(counters[i].path, O_RDONLY | O_CLOEXEC);
        if (network->gauge_fds[i] < 0 && !(errno == ENOENT && counters[i].is_optional))
            complete = false;
    }
    if (complete && counters_read(network, network->first_reading) == 0)
        return true;
    fds_release(network->gauge_fds, NETWORK_GAUGE_COUNT);
    return false;
}

int network_refresh(struct network *network)
{
    if (network->exists && network_is_unused(network))
        return 0;
    if (network->exists)
        fds_release(network->gauge_fds, NETWORK_GAUGE_COUNT);
    network->exists = false;

    if (unshare(CLONE_NEWNET) < 0)
        return -errno;
    /* The counters are read first, because the socket that brings up the loopback may be counted
     * for a while after it closes. */
    bool has_counters = counters_open(network);
    int status = network_raise_loopback();
    if (status < 0)
        fds_release(network->gauge_fds, NETWORK_GAUGE_COUNT);
    network->exists = status == 0 && has_counters;
    return status;
}

static int namespace_enter(int fd)
{
    return fd < 0 || setns(fd, CLONE_NEWNET) < 0 ? errno_status(-1) : network_raise_loopback();
}

/* The context holds the user namespace, and the socket to send the new namespace on. */
static int namespace_make(void *context)
{
    const int *fds = context;

    if (setns(fds[0], CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNET) < 0)
        return errno_status(-1);

    AUTO_FD int fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? errno_status(fd) : packet_send(fds[1], "", 1, &fd, 1);
}

int network_make_for_users(int users_fd)
{
    AUTO_FD int own_fd = -1;
    AUTO_FD int child_fd = -1;
    AUTO_FD int fd = -1;
    char nothing = 0;
    int status = packet_pair(&own_fd, &child_fd);

    if (status == 0)
        status = child_run(namespace_make, (int[]){users_fd, child_fd});
    if (status == 0)
        status = packet_receive(own_fd, &nothing, 1, &fd, 1);
    return status < 0 ? status : namespace_enter(fd);
}

static int listener_send(const void *address, socklen_t size, int worker_fd)
{
    const struct sockaddr *named = address;
    AUTO_FD int fd = socket(named->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || bind(fd, named, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return errno_status(-1);
    return packet_send(worker_fd, &(struct report){.kind = REPORT_LISTENING}, sizeof(struct report),
                       &fd, 1);
}

int network_open_ports(const uint16_t ports[SANDBOX_PORTS_MAX], int worker_fd)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < SANDBOX_PORTS_MAX && ports[i] != 0; i++) {
        struct sockaddr_in version4 = {AF_INET, htons(ports[i]), {htonl(INADDR_LOOPBACK)}};
        struct sockaddr_in6 version6 = {AF_INET6, htons(ports[i]),
                                        .sin6_addr = IN6ADDR_LOOPBACK_INIT};

        status = listener_send(&version4, sizeof(version4), worker_fd);
        if (status == 0)
            status = listener_send(&version6, sizeof(version6), worker_fd);
        /* The host has no IPv6. */
        if (status == -EAFNOSUPPORT || status == -EADDRNOTAVAIL)
            status = 0;
    }
    return status;
}
