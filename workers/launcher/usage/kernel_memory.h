/* kernel_memory.h: Measures the memory that a sandbox holds outside its processes, for the
 * watchdog. */
#pragma once
#include <stdint.h>

/* The System V objects and the sockets in the caller's IPC and network namespaces. Linux does not
 * show what a Unix socket holds, so each beyond the first few counts as full. */
uint64_t kernel_memory_bytes(void);
