/* scratch.h: Makes the memory file system behind one sandbox's /sandbox, /tmp and /dev/shm. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct scratch {
    int settings_fd;
    int mount_fd;
    bool has_layer; /* An image's writable layer is in it too. */
};
#define SCRATCH_NONE ((struct scratch){.settings_fd = -1, .mount_fd = -1})

/* Call this in the executor. Call scratch_done even if it fails. */
int scratch_init(struct scratch *scratch, unsigned job_id, bool has_layer);
void scratch_done(struct scratch *scratch);
int scratch_limit(const struct scratch *scratch, uint64_t size_bytes);

uint64_t scratch_used_bytes(const struct scratch *scratch);

/* Returns the bytes used by the scratch folders that are mounted in the caller's own namespace. */
uint64_t scratch_attached_bytes(void);

/* Whether the job has gone past the limit, in bytes or in the number of files. */
bool scratch_is_overfull(const struct scratch *scratch);

/* Call this in the sandbox's mount namespace. */
int scratch_attach(const struct scratch *scratch);
