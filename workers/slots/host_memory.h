/* host_memory.h: Finds how much memory a worker's jobs can have. */
#pragma once
#include <stdint.h>

/* Returns the lowest memory limit of this process's cgroup and those above it, or UINT64_MAX. */
uint64_t host_memory_cgroup_limit_bytes(void);

/* Returns how much memory the kernel could give out now without swapping, or 0 if that is
 * unknown. */
uint64_t host_memory_available_bytes(void);
