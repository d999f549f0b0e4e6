/* roles.h: what each role in the configuration may use. */
#pragma once
#include "authz/policy.h"

#define TOOL_EXEC "exec"
#define TOOL_SHELL "shell"
#define TOOL_CODE "code"
#define TOOL_READ_FILE "read_file"
#define TOOL_WRITE_FILE "write_file"

#define ROUTE_TOKENS_READ "tokens:read"
#define ROUTE_TOKENS_WRITE "tokens:write"
#define ROUTE_JOBS_READ_ANY "jobs:read_any"
#define ROUTE_JOBS_CONTROL_ANY "jobs:control_any"

enum resource {
    RESOURCE_SANDBOX,
    RESOURCE_TOOL,
    RESOURCE_PROFILE,
    RESOURCE_ROUTE,
    RESOURCE_COUNT,
};

/* The ways in which a role can answer, each named for the rule that decided. */
enum ruling {
    RULING_UNKNOWN_ROLE,
    RULING_DENY_LIST,
    RULING_NOT_ALLOWED,
    RULING_MISSING_DENIED,
    /* The rest permit. */
    RULING_ALLOW_LIST,
    RULING_MISSING_ALLOWED,
    RULING_DISABLED,
    RULING_OWNER,
};

static inline bool ruling_permits(enum ruling ruling)
{
    return ruling >= RULING_ALLOW_LIST;
}

/* The "authorization" section, for settings_apply. */
int roles_apply(PbConfig *config, struct policy *policy, struct error *error);

bool role_exists(const struct policy *policy, const char *role);

enum ruling role_rule(const struct policy *policy, const char *role, enum resource resource,
                      const char *target);

/* The setting behind a ruling, such as "authorization.roles.guest.sandbox.allow". */
char *ruling_describe(enum ruling ruling, const char *role, enum resource resource,
                      struct arena *arena);

/* Fills the error for a ruling that does not permit, and returns a negative errno. */
int ruling_refuse(enum ruling ruling, const char *role, enum resource resource, const char *target,
                  struct error *error);
