/* interrupts.h: Turns Ctrl-C and similar signals into a readable descriptor, so that a command can
 * end its jobs first. */
#pragma once
#include "base/program.h"
#include "proto/error.h"

/* As a shell reports a program that a signal ended. */

/* Holds back SIGINT, SIGTERM and SIGHUP, except those that were ignored, as under nohup, and gives
 * a descriptor that is readable when one has come. NNG's threads take no signals. */
int interrupts_open(int *ret_fd, struct error *error);

/* Lets them end the process at once again. */
void interrupts_release(void);

/* The signal that came, or 0. From then on, another ends the process at once. */
int interrupts_take(int fd);

/* Like fd_write_all, but -EINTR if an interrupt is waiting while the reader is not reading. */
int interrupts_write_all(int interrupt_fd, int fd, const void *bytes, size_t size);
