/* guard.h: The environment guard decides which kinds of worker a policy lets jobs run on. It is
 * pure. The gate applies it to what an environment is declared to be, and a worker to what it
 * really is. */
#pragma once

#include "proto/error.h"

#define NAME_SIZE 65

#define DRIVER_SANDBOX "sandbox"
#define DRIVER_LOCAL "local"
#define DRIVER_SSH "ssh"
#define PROVIDER_LINUX "linux"
#define PROVIDER_KUBERNETES "kubernetes"

/* The driver and the provider are constants, so this can be copied and kept. */
struct environment {
    char name[NAME_SIZE];
    const char *driver;
    const char *provider; /* Empty unless the driver is the sandbox. */
};

struct guard {
    bool requires_kubernetes;
    bool is_managed_only;
};

bool environment_is_confined(const struct environment *environment);

/* Both take what is left out for its default. `path` is for errors. */
int environment_from_message(const PbEnvironment *message, const char *name, const char *path,
                             struct environment *ret_environment, struct error *error);
int guard_from_message(const PbExecution *message, struct guard *ret_guard, struct error *error);

PbEnvironment *environment_to_message(const struct environment *environment, struct arena *arena);
PbExecution *guard_to_message(const struct guard *guard, struct arena *arena);

int guard_check(const struct guard *guard, const struct environment *environment,
                struct error *error);

/* For a worker: whether it, being `actual`, may run a job that was granted for `declared`. */
int guard_check_worker(const struct guard *guard, const struct environment *declared,
                       const struct environment *actual, struct error *error);
