/* console.h: Connects the user's terminal to a job that has a terminal of its own. */
#pragma once

#include "clients/core/tracker.h"

struct console;

/* Returns the terminal's current size, or a default size if there is no terminal. */
PbTerminal *console_size(struct arena *arena);

/* Puts the terminal in raw mode, so that every key including Ctrl-C goes to the job, and sends the
 * job each new size. */
struct console *console_new(struct connection *connection, const struct tracker *tracker);

/* Restores the terminal's settings, and frees the console. Accepts NULL. */
void console_free(struct console *console);
