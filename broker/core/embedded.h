/* embedded.h: Starts the local workers of 'sandgate serve', and restarts them if they die. There is
 * one for the default environment if that is a sandbox, and one for each permitted local
 * environment. */
#pragma once
#include "broker/core/core.h"
#include "proto/options/daemon_options.h"

struct embedded;

struct embedded_handlers {
    void (*on_ready)(void *context); /* Called once, when all the workers have registered. */
    /* Called when the workers have stopped as asked, or when one failed to start. */
    void (*on_gone)(void *context, bool has_failed);
    void *context;
};

int embedded_new(struct core *core, const struct daemon_settings *daemon,
                 const struct embedded_handlers *handlers, struct embedded **ret_embedded,
                 struct error *error);

/* Accepts NULL. */
void embedded_free(struct embedded *embedded);

/* Call this after a reload. It starts the workers that the policy now needs, and drains the
 * others. */
void embedded_follow_policy(struct embedded *embedded);

bool embedded_serves(const struct embedded *embedded, const char *environment);

/* Returns the environment of the embedded worker with that pid, or NULL. Accepts NULL. */
const char *embedded_environment_of(const struct embedded *embedded, pid_t pid);

/* Call this when any worker has registered. Accepts NULL. */
void embedded_note_registered(struct embedded *embedded, pid_t pid);

/* Sends the signal to the workers. SIGTERM drains them, a second SIGTERM makes them hand their jobs
 * back, and SIGQUIT ends their jobs at once. */
void embedded_stop(struct embedded *embedded, int signal);
