/* gate.h: the one gate. Every call passes it, and only it can make a grant.
 * It is a pure function of the policy, the tokens and the petition, and the first refusal wins. */
#pragma once
#include "authz/keyring.h"
#include "authz/policy.h"

/* What a call needs. There is no zero, so a call cannot be left without one by mistake. */
enum permission {
    PERMISSION_IDENTITY = 1, /* Any known caller but a worker. */
    PERMISSION_WORKER,
    PERMISSION_ROUTE,       /* An administrative route. */
    PERMISSION_JOB_READ,    /* The sandbox, or else the route jobs:read_any. */
    PERMISSION_JOB_CONTROL, /* The sandbox, or else the route jobs:control_any. */
    PERMISSION_JOB_START,   /* The sandbox, and all that the job's Needs list. */
};

struct petition {
    const PbPrincipal *principal;
    enum permission permission;
    const char *route;    /* For PERMISSION_ROUTE. */
    const PbNeeds *needs; /* For PERMISSION_JOB_START. */
};

struct grant;

struct decision {
    const struct grant *grant; /* NULL if the petition was refused. */
    const char *rule;          /* What decided, for the audit record. */
};

/* The decision lives in the arena, and refers to neither the policy nor the petition. */
int gate_decide(const struct policy *policy, const struct keyring *keyring,
                const struct petition *petition, struct arena *arena, struct decision *decision,
                struct error *error);

/* What a job asks for. It points into the job. */
PbNeeds *gate_needs_of(const PbJob *job, struct arena *arena);

const struct grant *grant_copy(const struct grant *grant, struct arena *arena);

/* Whether the call may name jobs that belong to others. */
bool grant_covers_any_job(const struct grant *grant);

/* These two need a grant for PERMISSION_JOB_START. An Assignment is the only thing that starts
 * work on a worker, and this is the only place where one is made. */
const PbLimits *grant_limits(const struct grant *grant);
PbAssignment *grant_assign(const struct grant *grant, Bytes job, struct arena *arena);
