/* interrupts.h: Turns Ctrl-C and similar signals into a readable descriptor, so that a command can
 * end its jobs first. */
#pragma once
#include "base/program.h"
#include "proto/error.h"

/* Blocks SIGINT, SIGTERM and SIGHUP, and returns a descriptor that becomes readable when one
 * arrives. Signals that were already ignored, as under nohup, stay ignored. NNG's threads never
 * receive signals. */
int interrupts_open(int *ret_fd, struct error *error);

/* Unblocks the signals, so that they end the process at once again. */
void interrupts_release(void);

/* Returns the signal that arrived, or 0. After one has been taken, another ends the process at
 * once. */
int interrupts_take(int fd);

/* Writes like fd_write_all, but returns -EINTR if a signal arrives while the reader is not
 * reading. */
int interrupts_write_all(int interrupt_fd, int fd, const void *bytes, size_t size);
