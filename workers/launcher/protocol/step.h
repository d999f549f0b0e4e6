/* step.h: Runs set-up as a list of named steps. The first that fails ends the list, and is
 * reported. */
#pragma once
#include <stddef.h>

#include "workers/launcher/protocol/protocol.h"

/* A list of these ends with a zeroed one. */
struct step {
    const char *name; /* Completes "cannot ...". */
    int (*perform)(void *context);
};

int steps_perform(const struct step *steps, void *context, struct failure *failure);

/* Fills `failure` if `status` is a negative errno. Returns `status`. `path` may be NULL. */
int failure_note(struct failure *failure, int status, const char *step, const char *path);

/* Adds the time to the report, and sends it. */
int report_send(int socket_fd, struct report *report);
