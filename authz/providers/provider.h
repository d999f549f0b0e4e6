/* provider.h: whoever says if a role may use a resource: the configuration's own roles, or a
 * service.
 *
 * The gate never waits. A provider that cannot rule at once leaves the question open in the
 * petition's inquiry; when the inquiry has been settled, the gate is run again. */
#pragma once

#include "authz/policy/policy.h"

#define ACTION_USUAL "execute"

enum resource {
    RESOURCE_SANDBOX,
    RESOURCE_TOOL,
    RESOURCE_PROFILE,
    RESOURCE_ROUTE,
    RESOURCE_MODEL,
    RESOURCE_SKILL,
    RESOURCE_MCP_SERVER,
    RESOURCE_COUNT,
};

/* The ways in which a question can be answered, each named for what decided. */
enum ruling {
    RULING_PROVIDER_FAILED,
    RULING_PROVIDER_DENIED,
    RULING_UNKNOWN_ROLE,
    RULING_DENY_LIST,
    RULING_NOT_ALLOWED,
    RULING_MISSING_DENIED,
    /* The rest permit. The gate goes on past an open question only to find the others. */
    RULING_OPEN,
    RULING_ALLOW_LIST,
    RULING_MISSING_ALLOWED,
    RULING_PROVIDER_ALLOWED,
    RULING_FAIL_OPEN,
    RULING_DISABLED,
    RULING_OWNER,
};

static inline bool ruling_permits(enum ruling ruling)
{
    return ruling >= RULING_OPEN;
}

struct question {
    const PbPrincipal *principal;
    bool is_for_user; /* It is about the delegated user, not the service that calls. */
    const char *role;
    enum resource resource;
    const char *action;
    const char *target;

    enum ruling ruling;
    const char *reason; /* An external provider's words for a denial; may be NULL. */
};

/* The questions of one petition that went to an external provider. Start it with only the arena. */
struct inquiry {
    struct arena *arena;
    struct question **questions;
    size_t count;
    size_t open_count;
    size_t cursor; /* The gate asks in the same order each time, and resets this first. */

    /* Called when the last open question has been ruled, and never from inside `ask`. */
    void (*on_settled)(void *context);
    void *context;
};

struct http;

/* A provider has one of these. */
struct provider {
    enum ruling (*rule)(const struct policy *policy, const struct question *question);
    /* Starts to settle the open questions. -ENOBUFS if too many are on their way already. */
    int (*ask)(const struct policy *policy, struct http *http, struct inquiry *inquiry);
};

/* Sets the question's ruling. The owner, `enabled` and the routes are never an external
 * provider's to decide. */
void question_rule(struct question *question, const struct policy *policy, struct inquiry *inquiry);

/* The setting behind its ruling, such as "authorization.roles.guest.sandbox.allow". */
char *question_describe(const struct question *question, struct arena *arena);

/* Fills the error for a ruling that does not permit, and returns a negative errno. */
int question_refuse(const struct question *question, struct error *error);

const char *resource_name(enum resource resource);
int resource_parse(const char *name, enum resource *ret_resource, struct error *error);

/* What a role says about the resource; NULL if nothing. */
const PbRule *resource_rule(enum resource resource, const PbRole *role);
