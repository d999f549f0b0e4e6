/* guard.h: The environment guard decides which kinds of worker a policy lets jobs run on. Its
 * functions are pure. The gate applies it to an environment as the configuration declares it, and
 * each worker applies it to its own real settings. */
#pragma once

#include "proto/error.h"

#define NAME_SIZE 65

#define DRIVER_SANDBOX "sandbox"
#define DRIVER_LOCAL "local"
#define DRIVER_SSH "ssh"
#define PROVIDER_LINUX "linux"
#define PROVIDER_KUBERNETES "kubernetes"

/* The driver and the provider point to string constants, so this structure can be copied and
 * kept. */
struct environment {
    char name[NAME_SIZE];
    const char *driver;
    const char *provider; /* This is empty unless the driver is the sandbox. */
};

struct guard {
    bool requires_kubernetes;
    bool is_managed_only;
};

bool environment_is_confined(const struct environment *environment);

/* These two functions apply the defaults for missing keys. `path` names the section in errors. */
int environment_from_message(const PbEnvironment *message, const char *name, const char *path,
                             struct environment *ret_environment, struct error *error);
int guard_from_message(const PbExecution *message, struct guard *ret_guard, struct error *error);

PbEnvironment *environment_to_message(const struct environment *environment, struct arena *arena);
PbExecution *guard_to_message(const struct guard *guard, struct arena *arena);

/* Reads an `isolation` setting, which may be empty. */
int isolation_parse(const char *path, const char *value, bool *ret_is_gvisor, struct error *error);

int guard_check(const struct guard *guard, const struct environment *environment,
                struct error *error);

/* Checks whether a worker whose real environment is `actual` may run a job that was granted for
 * `declared`. */
int guard_check_worker(const struct guard *guard, const struct environment *declared,
                       const struct environment *actual, struct error *error);
