/* terminal.h: Gives a job a terminal. Its executor copies between that and the worker's pipes. */
#pragma once

#include <poll.h>

#include "workers/launcher/protocol/protocol.h"

#define TERMINAL_WAIT_COUNT 2

struct terminal;

/* Takes the job's standard descriptors, and puts the terminal in their place. */
int terminal_new(const struct order *start, int fds[JOB_FD_COUNT], struct terminal **ret_terminal);

/* Accepts NULL. */
void terminal_free(struct terminal *terminal);

/* Says what to poll for before the next turn. This function and the next two do nothing for
 * NULL. */
void terminal_wait(const struct terminal *terminal, struct pollfd waited[TERMINAL_WAIT_COUNT]);
void terminal_turn(struct terminal *terminal);
void terminal_resize(const struct terminal *terminal, const struct order *order);

/* gVisor's terminals raise no signals, so after this call the terminal does that for Ctrl-C and
 * its like, and for a change of size. It must be the caller's controlling terminal. */
void terminal_raise_signals(struct terminal *terminal);

/* Passes on what the job wrote last. Returns false if the worker would not take it. */
bool terminal_flush(struct terminal *terminal, int timeout_ms);
