/* spawn.h: Starts the launcher program. */
#pragma once

#include <sys/types.h>

#include "base/string_list.h"
#include "proto/message.h"
#include "proto/schema.h"

#define LAUNCHER "sandgate-launcher"
/* How long it may take to clear up once its sockets are closed. */
#define LAUNCHER_PATIENCE_MS 15000

struct spawn_settings {
    const char *mode;
    unsigned socket_count;
    struct string_list hidden_paths;
    Bytes layout; /* Packed. */
};

/* Makes a send on a socket to a launcher's process fail, if that has stopped reading. */
void spawn_limit_sends(int fd);

/* Gives our end of each socket. Those that were made are the caller's even if it fails. */
int spawn_launcher(const struct spawn_settings *settings, int *ret_fds, pid_t *ret_pid);
