/* scratch.h: Makes the memory file system behind one sandbox's /sandbox, /tmp, /var/tmp, /dev/shm
 * and /proc/meminfo. */
#pragma once
#include "workers/launcher/protocol/protocol.h"

struct scratch {
    int settings_fd;
    int mount_fd;
    bool has_layer; /* An image's writable layer is in it too. */
    /* These are the limits as last set, or 0. */
    uint64_t disk_bytes;
    uint64_t memory_bytes;
};
#define SCRATCH_NONE ((struct scratch){.settings_fd = -1, .mount_fd = -1})

/* Call this in the executor. Call scratch_done even if it fails. */
int scratch_init(struct scratch *scratch, unsigned job_id, bool has_layer);
void scratch_done(struct scratch *scratch);

/* Bounds the file system by the disk limit, and writes the memory limit to /proc/meminfo. */
int scratch_limit(struct scratch *scratch, const struct job_limits *limits,
                  uint64_t host_memory_bytes);

uint64_t scratch_used_bytes(const struct scratch *scratch);

/* Returns the bytes used by the scratch folders that are mounted in the caller's own namespace. */
uint64_t scratch_attached_bytes(void);

/* Whether the job has gone past the limit, in bytes or in the number of files. */
bool scratch_is_overfull(const struct scratch *scratch);

/* Call this in the sandbox's mount namespace, once its /proc is mounted. */
int scratch_attach(const struct scratch *scratch);
