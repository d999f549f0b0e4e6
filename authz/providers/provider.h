/* provider.h: A provider decides whether a role may use a resource. It is either the
 * configuration's own roles or an external service.
 *
 * The gate never waits. A provider that cannot rule at once leaves the query open in the
 * authorization request's query batch; when the query batch has been settled, the gate is run
 * again. */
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

/* The ways in which a query can be answered, each named for what decided. */
enum access_decision {
    ACCESS_DECISION_PROVIDER_FAILED,
    ACCESS_DECISION_PROVIDER_DENIED,
    ACCESS_DECISION_UNKNOWN_ROLE,
    ACCESS_DECISION_DENY_LIST,
    ACCESS_DECISION_NOT_ALLOWED,
    ACCESS_DECISION_MISSING_DENIED,
    /* The rest permit. The gate goes on past an open query only to find the others. */
    ACCESS_DECISION_OPEN,
    ACCESS_DECISION_ALLOW_LIST,
    ACCESS_DECISION_MISSING_ALLOWED,
    ACCESS_DECISION_PROVIDER_ALLOWED,
    ACCESS_DECISION_FAIL_OPEN,
    ACCESS_DECISION_DISABLED,
    ACCESS_DECISION_OWNER,
};

static inline bool access_decision_permits(enum access_decision access)
{
    return access >= ACCESS_DECISION_OPEN;
}

struct provider_query {
    const PbPrincipal *principal;
    bool is_for_user; /* It is about the delegated user, not the service that calls. */
    const char *role;
    enum resource resource;
    const char *action;
    const char *target;

    enum access_decision access;
    const char *reason; /* An external provider's words for a denial; may be NULL. */
};

/* The queries of one authorization request that went to an external provider. Start it with only
 * the arena. */
struct query_batch {
    struct arena *arena;
    struct provider_query **queries;
    size_t count;
    size_t open_count;
    size_t cursor; /* The gate asks in the same order each time, and resets this first. */

    /* Called when the last open query has been ruled, and never from inside `ask`. */
    void (*on_settled)(void *context);
    void *context;
};

struct http;

/* A provider has one of these. */
struct provider {
    enum access_decision (*rule)(const struct policy *policy, const struct provider_query *query);
    /* Starts to settle the open queries. -ENOBUFS if too many are on their way already. */
    int (*ask)(const struct policy *policy, struct http *http, struct query_batch *queries);
};

/* Sets the query's decision. The owner, `enabled` and the routes are never an external provider's
 * to decide. */
void provider_query_rule(struct provider_query *query, const struct policy *policy,
                         struct query_batch *queries);

/* The setting behind its decision, such as "authorization.roles.guest.sandbox.allow". */
char *provider_query_describe(const struct provider_query *query, struct arena *arena);

/* Fills the error for a decision that does not permit, and returns a negative errno. */
int provider_query_refuse(const struct provider_query *query, struct error *error);

const char *resource_name(enum resource resource);
int resource_parse(const char *name, enum resource *ret_resource, struct error *error);

/* What a role says about the resource; NULL if nothing. */
const PbRule *resource_rule(enum resource resource, const PbRole *role);
