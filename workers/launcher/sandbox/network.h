/* network.h: Makes an executor's network namespace, which has only a loopback.
 *
 * Making and destroying one is the slowest part of building a sandbox, and most jobs never use it.
 * So an executor reuses its namespace for as long as the kernel's counters show that it is
 * untouched: no socket is left, and no packet was ever sent or refused. Jobs have no capability
 * over it.
 *
 * An image's root can bind a port below 1024 only in a namespace that belongs to its own user
 * namespace. A held sandbox on an image always gets one. Any other sandbox gets one only if its
 * image declares such a port, because that namespace cannot be reused. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#include "workers/isolation/view.h"

#define NETWORK_GAUGE_COUNT 4
#define NETWORK_READING_BYTES 16384

struct network {
    bool exists;
    int gauge_fds[NETWORK_GAUGE_COUNT];
    char first_reading[NETWORK_READING_BYTES];
};

/* Listens on both loopback addresses at each port, up to the first zero, and sends the sockets to
 * the worker. They are a job's only way to the network. */
int network_open_ports(const uint16_t ports[SANDBOX_PORTS_MAX], int worker_fd);

/* Puts the caller in a network namespace that no job has used. Start with a zeroed `network`. */
int network_refresh(struct network *network);

/* Puts the caller in a new network namespace that belongs to that user namespace, which must be a
 * child of the caller's. */
int network_make_for_users(int users_fd);

int network_raise_loopback(void);
