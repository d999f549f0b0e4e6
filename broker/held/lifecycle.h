/* lifecycle.h: Stops and releases held sandboxes, on request or when they have been unused for too
 * long. */
#pragma once
#include "broker/held/sandbox.h"

/* Starts the timer that looks for idle and expired sandboxes. */
void sandbox_sweep_start(struct sandbox_table *table);

/* Cancels the sandbox's jobs, and tells its worker to end its processes. */
void sandbox_stop(struct sandbox *sandbox);

/* Stops the sandbox and removes its files. The caller saves it. */
void sandbox_release(struct sandbox *sandbox);

/* Tells the sandbox's worker again that it is stopped or released. Does nothing if that is away. */
void sandbox_order_stop(const struct sandbox *sandbox);

/* Removes the files that were uploaded for that key. */
void sandbox_uploads_remove(struct core *core, const char *owner, const char *key);
