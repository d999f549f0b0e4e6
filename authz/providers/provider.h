/* provider.h: A provider decides whether a role may use a resource. It is either the
 * configuration's own roles or an external service.
 *
 * The gate never waits. A provider that cannot answer at once leaves its query open in the
 * request's query batch. When all open queries have been answered, the gate runs again. */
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

/* These are the possible answers to a query. Each is named after what decided it. */
enum access_decision {
    ACCESS_DECISION_PROVIDER_FAILED,
    ACCESS_DECISION_PROVIDER_DENIED,
    ACCESS_DECISION_UNKNOWN_ROLE,
    ACCESS_DECISION_DENY_LIST,
    ACCESS_DECISION_NOT_ALLOWED,
    ACCESS_DECISION_MISSING_DENIED,
    /* The values from here on permit access. An open query counts as permitted for now, so that the
     * gate can go on and collect the request's other queries. */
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
    bool is_for_user; /* The query is about the delegated user, and not the calling service. */
    const char *role;
    enum resource resource;
    const char *action;
    const char *target;

    enum access_decision access;
    const char *reason; /* This is an external provider's reason for a denial. It may be NULL. */
};

/* A query batch holds the queries of one authorization request that go to an external provider. To
 * initialize it, set only the arena. */
struct query_batch {
    struct arena *arena;
    struct provider_query **queries;
    size_t count;
    size_t open_count;
    /* This is the position of the next query. The gate resets it on each run, and always asks in
     * the same order. */
    size_t cursor;

    /* This is called when the last open query has been answered, and never from inside `ask`. */
    void (*on_settled)(void *context);
    void *context;
};

struct http;

/* A provider sets exactly one of these two functions. */
struct provider {
    enum access_decision (*rule)(const struct policy *policy, const struct provider_query *query);
    /* Sends the open queries to the external service. Returns -ENOBUFS if too many queries are
     * already in progress. */
    int (*ask)(const struct policy *policy, struct http *http, struct query_batch *queries);
};

/* Decides a query, or leaves it open for an external provider. Sandgate always decides the broker
 * owner's access, the `enabled` switch and the administrative routes itself. */
void provider_query_rule(struct provider_query *query, const struct policy *policy,
                         struct query_batch *queries);

/* Names the setting that decided a query, such as "authorization.roles.guest.sandbox.allow". */
char *provider_query_describe(const struct provider_query *query, struct arena *arena);

/* Sets the error for a query that was denied, and returns a negative errno. */
int provider_query_refuse(const struct provider_query *query, struct error *error);

const char *resource_name(enum resource resource);
int resource_parse(const char *name, enum resource *ret_resource, struct error *error);

/* Returns a role's rule for the resource, or NULL if it has none. */
const PbRule *resource_rule(enum resource resource, const PbRole *role);
