/* spawn.h: Starts the launcher program. */
#pragma once

#include <sys/types.h>

#include "base/string_list.h"
#include "proto/message.h"
#include "proto/schema.h"

#define LAUNCHER "sandgate-launcher"
/* The launcher gets this long to clean up after its sockets are closed. */
#define LAUNCHER_TIMEOUT_MS 15000

struct spawn_settings {
    const char *mode;
    unsigned socket_count;
    const char *etc_path; /* The folder that sandboxes see as /etc. */
    struct string_list hidden_paths;
    Bytes layout; /* A packed Layout. */
};

/* Sets a timeout on a socket to one of the launcher's processes, so that a send fails if that
 * process has stopped reading. */
void spawn_limit_sends(int fd);

/* Starts the launcher, and gives our end of each socket. The caller closes the sockets that were
 * made, even if this fails. */
int spawn_launcher(const struct spawn_settings *settings, int *ret_fds, pid_t *ret_pid);
