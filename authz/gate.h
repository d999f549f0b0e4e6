/* gate.h: The gate is the one authorization check. Every call passes it, and only it can make a
 * grant. It is a pure function of the policy, the tokens and the authorization request, and the
 * first refusal wins. */
#pragma once

#include "authz/grant.h"
#include "authz/providers/provider.h"
#include "authz/quota.h"
#include "authz/token_table.h"

/* Which of these targets may the caller use? */
struct access_query {
    enum resource resource;
    const char *action;
    char *const *targets;
    size_t count;
};

struct authz_request {
    const PbPrincipal *principal;
    enum permission permission;
    const char *route;         /* For PERMISSION_ROUTE. */
    struct access_query query; /* For PERMISSION_QUERY. */
    const PbNeeds *needs;      /* For PERMISSION_JOB_START. */

    /* Gives the owner's usage at the moment of deciding. NULL for a job that was admitted
     * before. */
    struct quota_usage (*measure)(void *context);
    void *context;
};

struct decision {
    const struct grant *grant; /* NULL if the authorization request was refused. */
    const char *rule;          /* What decided, for the audit record. */
    const char *user_role;     /* Empty unless the call is delegated. */
    bool has_failed_open;

    /* For a query: an answer for each target, and why the first that is not permitted is not. */
    bool *permitted;
    const struct error *denial;
};

/* The decision lives in the query batch's arena, and refers to neither the policy nor the
 * authorization request. Returns -EINPROGRESS, with no grant and no error, if the query batch now
 * has open queries. */
int gate_decide(const struct policy *policy, const struct token_table *tokens,
                const struct authz_request *authz_request, struct query_batch *queries,
                struct decision *decision, struct error *error);
