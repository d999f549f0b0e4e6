/* pipes.h: Makes the pipes that join a job's descriptors to its streams in the tunnel. */
#pragma once
#include "workers/launcher/tunnel/tunnel.h"

struct pipes {
    struct tunnel *tunnel;
    int folder_fd; /* Named pipes are made here. */
    unsigned job_user;
};

/* Makes a pipe for each descriptor in the mask, and gives the job's ends, even if it fails. */
int pipes_open(const struct pipes *pipes, uint32_t id, uint32_t mask, int far_fds[JOB_FD_COUNT]);
