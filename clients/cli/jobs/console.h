/* console.h: Connects the user's terminal to a job that has a terminal of its own. */
#pragma once

#include "clients/core/tracker.h"

struct console;

/* Its size now; the usual one if there is no terminal. */
PbTerminal *console_size(struct arena *arena);

/* Passes every key on as it is typed, Ctrl-C too, and tells the job of each new size. */
struct console *console_new(struct connection *connection, const struct tracker *tracker);

/* Puts the terminal back as it was. Accepts NULL. */
void console_free(struct console *console);
