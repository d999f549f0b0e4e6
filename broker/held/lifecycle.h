/* lifecycle.h: Stops and releases held sandboxes, on request or when they have been unused for too
 * long. */
#pragma once
#include "broker/held/sandbox.h"

/* Starts the timer that looks for idle and expired sandboxes. */
void sandbox_sweep_start(struct sandbox_table *table);

/* Suspends the sandbox's processes, or ends them if `stops`. The caller saves the sandbox. */
void sandbox_pause(struct sandbox *sandbox, bool stops);

/* A job that was admitted before a pause may reach the worker after it, and the worker then resumes
 * the processes. Call this once that job is known to have started, to suspend them again. */
void sandbox_renew_pause(struct sandbox_table *table, const struct job *job);

/* These are the values of AcquireRequest.at_expiry. An empty value means the first. */
#define EXPIRY_RELEASE "release"
#define EXPIRY_PAUSE "pause"
#define EXPIRY_STOP "stop"

/* These say when the sandbox expires, by the calendar, and what happens then. The caller saves the
 * sandbox. */
void sandbox_set_expiry(struct sandbox *sandbox, int64_t expires_ms);
void sandbox_set_expiry_action(struct sandbox *sandbox, const char *action);

/* Cancels the sandbox's jobs, and tells its worker to end its processes. */
void sandbox_stop(struct sandbox *sandbox);

/* Does the same, but ends the processes even if the sandbox could save them. */
void sandbox_kill(struct sandbox *sandbox);

/* Stops the sandbox and removes its files. The caller saves it. */
void sandbox_release(struct sandbox *sandbox);

/* Tells the sandbox's worker again that it is stopped or released. Does nothing if that is away. */
void sandbox_order_stop(const struct sandbox *sandbox);

/* Removes the files that were uploaded for that key. */
void sandbox_uploads_remove(struct core *core, const char *owner, const char *key);
