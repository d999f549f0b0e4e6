/* gate.h: The gate is the one authorization check. Every call passes it, and only it can make a
 * grant. It is a pure function of the policy, the tokens and the authorization request, and the
 * first refusal wins. */
#pragma once

#include "authz/grant.h"
#include "authz/providers/provider.h"
#include "authz/quota.h"
#include "authz/token_table.h"

/* An access query asks which of the targets the caller may use. */
struct access_query {
    enum resource resource;
    const char *action;
    char *const *targets;
    size_t count;
};

struct authz_request {
    const PbPrincipal *principal;
    enum permission permission;
    const char *route;         /* This is set for PERMISSION_ROUTE. */
    struct access_query query; /* This is set for PERMISSION_QUERY. */
    const PbNeeds *needs;      /* This is set for PERMISSION_JOB_START. */

    /* This callback returns the owner's quota usage at the moment of the decision. It is NULL for a
     * job that has already been admitted. */
    struct quota_usage (*measure)(void *context);
    void *context;
};

struct decision {
    const struct grant *grant; /* This is NULL if the request was refused. */
    const char *rule;          /* This names the setting that decided, for the audit record. */
    const char *user_role;     /* This is empty unless the call is delegated. */
    bool has_failed_open;

    /* For an access query, these hold the answer for each target and the reason for the first
     * denial. */
    bool *permitted;
    const struct error *denial;
};

/* Decides a request. The decision is allocated in the query batch's arena, and holds no pointer
 * into the policy or the request. If an external provider must be asked first, this returns
 * -EINPROGRESS with no grant and no error, and leaves open queries in the batch. */
int gate_decide(const struct policy *policy, const struct token_table *tokens,
                const struct authz_request *authz_request, struct query_batch *queries,
                struct decision *decision, struct error *error);
