/* embedded.h: the worker that 'sandgate serve' starts beside its broker, and restarts if it dies.
 */
#pragma once
#include "broker/broker.h"
#include "proto/daemon_options.h"

struct embedded;

struct embedded_handlers {
    void (*on_ready)(void *context); /* Once, when the worker first registers. */
    /* It has stopped as asked, or it never became ready. */
    void (*on_gone)(void *context, bool has_failed);
    void *context;
};

int embedded_new(struct broker *broker, const struct broker_settings *settings,
                 const struct daemon_settings *daemon, const struct embedded_handlers *handlers,
                 struct embedded **ret_embedded, struct error *error);

/* Accepts NULL. */
void embedded_free(struct embedded *embedded);

/* SIGTERM lets it drain, and hurries it if repeated; SIGQUIT ends its jobs at once. */
void embedded_stop(struct embedded *embedded, int signal);
