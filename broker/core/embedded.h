/* embedded.h: Starts the local workers of 'sandgate serve', and restarts them if they die. There is
 * one for the default environment if that is a sandbox, and one for each permitted local
 * environment. */
#pragma once
#include "broker/core/core.h"
#include "proto/options/daemon_options.h"

struct embedded;

struct embedded_handlers {
    void (*on_ready)(void *context); /* Once, when all have registered. */
    /* They have stopped as asked, or one failed at the start. */
    void (*on_gone)(void *context, bool has_failed);
    void *context;
};

int embedded_new(struct core *core, const struct daemon_settings *daemon,
                 const struct embedded_handlers *handlers, struct embedded **ret_embedded,
                 struct error *error);

/* Accepts NULL. */
void embedded_free(struct embedded *embedded);

/* After a reload: starts the workers that are now wanted, and drains those that are not. */
void embedded_follow_policy(struct embedded *embedded);

bool embedded_serves(const struct embedded *embedded, const char *environment);

/* Returns the environment of the embedded worker with that pid, or NULL. Accepts NULL. */
const char *embedded_environment_of(const struct embedded *embedded, pid_t pid);

/* Call this when any worker has registered. Accepts NULL. */
void embedded_note_registered(struct embedded *embedded, pid_t pid);

/* SIGTERM lets them drain, and hurries them if repeated; SIGQUIT ends their jobs at once. */
void embedded_stop(struct embedded *embedded, int signal);
