/* ports.h: Listens on the loopback inside gVisor, and sends each connection through the tunnel to
 * the same port on the supervisor's loopback, where the worker's proxy is. */
#pragma once
#include "workers/launcher/tunnel/tunnel.h"

#define LISTENERS_MAX (2 * SANDBOX_PORTS_MAX)

struct ports {
    struct tunnel *tunnel;
    int listener_fds[LISTENERS_MAX];
    size_t listener_count;
    uint32_t connection_number;
};

int ports_open(struct ports *ports, const uint16_t numbers[SANDBOX_PORTS_MAX]);

/* Fills in what to wait for, and returns how many that is. */
size_t ports_wait(const struct ports *ports, struct pollfd waited[LISTENERS_MAX]);

void ports_accept(struct ports *ports, int listener_fd);
