/* kernel_memory.h: Measures the memory that a sandbox holds outside its processes, for the
 * watchdog. */
#pragma once
#include <stdint.h>

/* Returns the memory of the System V objects and sockets in the caller's IPC and network
 * namespaces. Linux does not show how much a Unix socket holds, so each one beyond the first few is
 * counted as full. */
uint64_t kernel_memory_bytes(void);
