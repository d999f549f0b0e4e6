#include "authz/policy/guard.h"

#include "authz/policy/values.h"
#include "base/text.h"
#include "proto/model/result.h"

bool environment_is_confined(const struct environment *environment)
{
    return text_equal(environment->driver, DRIVER_SANDBOX);
}

int environment_from_message(const PbEnvironment *message, const char *name, const char *path,
                             struct environment *ret_environment, struct error *error)
{
    static const char *const drivers[] = {DRIVER_SANDBOX, DRIVER_LOCAL, DRIVER_SSH, NULL};
    static const char *const providers[] = {PROVIDER_LINUX, PROVIDER_KUBERNETES, NULL};
    AUTO_ARENA struct arena *arena = arena_new();
    const char *provider_path = arena_format(arena, "%s.provider", path);
    size_t driver = 0;
    size_t provider = 0;

    if (message == NULL)
        message = pb_environment_new(arena);
    if (setting_choose(arena_format(arena, "%s.driver", path), message->driver, drivers, &driver,
                       error) < 0 ||
        setting_choose(provider_path, message->provider, providers, &provider, error) < 0)
        return -EINVAL;
    if (driver != 0 && !text_is_empty(message->provider))
        return error_set(error, ERROR_INVALID_VALUE, provider_path,
                         "goes only with the driver 'sandbox'", "Remove it, or change the driver");

    text_copy(ret_environment->name, sizeof(ret_environment->name), name);
    ret_environment->driver = drivers[driver];
    ret_environment->provider = driver == 0 ? providers[provider] : "";
    return 0;
}

int isolation_parse(const char *path, const char *value, bool *ret_is_gvisor, struct error *error)
{
    static const char *const kinds[] = {ISOLATION_SANDBOX, ISOLATION_GVISOR, NULL};
    size_t kind = 0;
    int status = setting_choose(path, value, kinds, &kind, error);

    *ret_is_gvisor = kind == 1;
    return status;
}

int guard_from_message(const PbExecution *message, struct guard *ret_guard, struct error *error)
{
    static const char *const modes[] = {"any", PROVIDER_KUBERNETES, NULL};
    size_t mode = 0;

    if (message != NULL && setting_choose("execution.mode", message->mode, modes, &mode, error) < 0)
        return -EINVAL;
    ret_guard->requires_kubernetes = mode == 1;
    ret_guard->is_managed_only = message == NULL ||
                                 message->managed_sandbox_only_setting_case == 0 ||
                                 message->managed_sandbox_only;
    return 0;
}

PbEnvironment *environment_to_message(const struct environment *environment, struct arena *arena)
{
    PbEnvironment *message = pb_environment_new(arena);

    message->driver = (char *)environment->driver;
    message->provider = (char *)environment->provider;
    return message;
}

PbExecution *guard_to_message(const struct guard *guard, struct arena *arena)
{
    PbExecution *message = pb_execution_new(arena);

    message->mode = guard->requires_kubernetes ? PROVIDER_KUBERNETES : "any";
    message->managed_sandbox_only_setting_case =
        PB_EXECUTION_MANAGED_SANDBOX_ONLY_SETTING_MANAGED_SANDBOX_ONLY;
    message->managed_sandbox_only = guard->is_managed_only;
    return message;
}

static int refuse(enum error_kind kind, const struct environment *environment, struct error *error)
{
    error_set(error, kind, environment->name);
    error_add_detail(error, "denied_driver", environment->driver);
    error_add_detail(error, "denied_provider", environment->provider);
    return -EACCES;
}

int guard_check(const struct guard *guard, const struct environment *environment,
                struct error *error)
{
    if (guard->requires_kubernetes && !(environment_is_confined(environment) &&
                                        text_equal(environment->provider, PROVIDER_KUBERNETES)))
        return refuse(ERROR_PROVIDER_REQUIRED, environment, error);
    if (guard->is_managed_only && text_equal(environment->driver, DRIVER_LOCAL))
        return refuse(ERROR_LOCAL_DENIED, environment, error);
    return 0;
}

int guard_check_worker(const struct guard *guard, const struct environment *declared,
                       const struct environment *actual, struct error *error)
{
    struct environment named = *actual;

    memcpy(named.name, declared->name, sizeof(named.name));
    if (guard_check(guard, &named, error) < 0)
        return -EACCES;
    if (environment_is_confined(declared) == environment_is_confined(actual))
        return 0;
    return refuse(environment_is_confined(actual) ? ERROR_WORKER_CONFINED
                                                  : ERROR_WORKER_NOT_CONFINED,
                  &named, error);
}
