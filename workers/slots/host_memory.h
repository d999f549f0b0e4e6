/* host_memory.h: Finds how much memory a worker's jobs can have. */
#pragma once
#include <stdint.h>

/* The lowest memory limit of this process's cgroup and those above it; UINT64_MAX if none. */
uint64_t host_memory_cgroup_limit_bytes(void);

/* What the kernel could give out now without swapping; 0 if it does not say. */
uint64_t host_memory_available_bytes(void);
