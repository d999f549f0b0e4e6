/* gate.h: the one gate. Every call passes it, and only it can make a grant.
 * It is a pure function of the policy, the tokens and the petition, and the first refusal wins. */
#pragma once

#include "authz/guard.h"
#include "authz/keyring.h"
#include "authz/providers/provider.h"
#include "authz/quota.h"

/* What a call needs. There is no zero, so a call cannot be left without one by mistake. */
enum permission {
    PERMISSION_IDENTITY = 1, /* Any known caller but a worker. */
    PERMISSION_QUERY,        /* The same, and the decision also answers a query. */
    PERMISSION_WORKER,
    PERMISSION_ROUTE, /* An administrative route. */
    PERMISSION_SANDBOX,
    PERMISSION_JOB_READ,    /* The sandbox, or else the route jobs:read_any. */
    PERMISSION_JOB_CONTROL, /* The sandbox, or else the route jobs:control_any. */
    PERMISSION_JOB_START,   /* The sandbox, and all that the job's Needs list. */
};

/* Which of these targets may the caller use? */
struct query {
    enum resource resource;
    const char *action;
    char *const *targets;
    size_t count;
};

struct petition {
    const PbPrincipal *principal;
    enum permission permission;
    const char *route;    /* For PERMISSION_ROUTE. */
    struct query query;   /* For PERMISSION_QUERY. */
    const PbNeeds *needs; /* For PERMISSION_JOB_START. */

    /* Gives the owner's usage at the moment of deciding. NULL for a job that was admitted before.
     */
    struct quota_usage (*measure)(void *context);
    void *context;
};

struct grant;

struct decision {
    const struct grant *grant; /* NULL if the petition was refused. */
    const char *rule;          /* What decided, for the audit record. */
    const char *user_role;     /* Empty unless the call is delegated. */
    bool has_failed_open;

    /* For a query: an answer for each target, and why the first that is not permitted is not. */
    bool *permitted;
    const struct error *denial;
};

/* The decision lives in the inquiry's arena, and refers to neither the policy nor the petition.
 * Returns -EINPROGRESS, with no grant and no error, if the inquiry now has open questions. */
int gate_decide(const struct policy *policy, const struct keyring *keyring,
                const struct petition *petition, struct inquiry *inquiry, struct decision *decision,
                struct error *error);

/* What a job asks for. It points into the job. */
PbNeeds *gate_needs_of(const PbJob *job, struct arena *arena);

/* What a job has been granted, and what the broker must hold it to. */
struct terms {
    PbLimits limits;
    struct environment environment;
    struct guard guard;
    struct quota_terms quota;
    bool is_best_effort;
    bool needs_approval;
};

const struct grant *grant_copy(const struct grant *grant, struct arena *arena);

/* Whether the call may name jobs that belong to others. */
bool grant_covers_any_job(const struct grant *grant);

/* These two need a grant for PERMISSION_JOB_START. An Assignment is the only thing that starts
 * work on a worker, and this is the only place where one is made. */
const struct terms *grant_terms(const struct grant *grant);
PbAssignment *grant_assign(const struct grant *grant, Bytes job, struct arena *arena);
