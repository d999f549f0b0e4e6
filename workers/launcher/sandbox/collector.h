/* collector.h: The collector is a process that reads the files which a job fetches, after the job
 * has ended. It sees the job's folders, and is confined as the job was. */
#pragma once
#include "workers/launcher/sandbox/sandbox.h"

struct collector {
    pid_t pid;
    int fd; /* This becomes readable when the collector has finished. */
};

int collector_start(struct collector *collector, const struct sandbox *sandbox,
                    const int fds[JOB_FD_COUNT]);

/* Kills the collector if it is still at work. Returns whether it had sent all the files. */
bool collector_finish(struct collector *collector);
