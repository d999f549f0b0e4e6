/* grant.h: A grant is the proof that the gate permitted a call. Its structure is private to this
 * folder, so nothing else makes one. */
#pragma once

#include "authz/policy/guard.h"
#include "authz/quota.h"
#include "proto/model/image.h"

/* What a call needs. There is no zero, so a call cannot be left without one by mistake. */
enum permission {
    PERMISSION_IDENTITY = 1, /* Any known caller but a worker. */
    PERMISSION_QUERY,        /* The same, and the decision also answers a query. */
    PERMISSION_WORKER,
    PERMISSION_ROUTE,  /* An administrative route. */
    PERMISSION_UPLOAD, /* That tool, and not the sandbox. */
    PERMISSION_SANDBOX,
    PERMISSION_JOB_READ,    /* The sandbox, or else the route jobs:read_any. */
    PERMISSION_JOB_CONTROL, /* The sandbox, or else the route jobs:control_any. */
    PERMISSION_JOB_START,   /* The sandbox, and all that the job's Needs list. */
};

/* What a job has been granted, and what the broker must hold it to. */
struct grant_parameters {
    PbLimits limits;
    PbLimits compile_limits; /* Zeroed if nothing is compiled. */
    PbLimits sandbox_limits; /* For a held sandbox as a whole. */
    struct environment environment;
    struct guard guard;
    struct quota_parameters quota;
    char profile_name[NAME_SIZE];
    Bytes profile;                    /* By rights_pack. */
    char image[IMAGE_REFERENCE_SIZE]; /* Empty for none. */
    PbListenPorts broker_ports;
    bool is_best_effort;
    bool needs_approval;
    bool needs_checkpoint;
};

struct grant;

const struct grant *grant_copy(const struct grant *grant, struct arena *arena);

/* Whether the call may name jobs that belong to others. */
bool grant_covers_any_job(const struct grant *grant);

/* The rest need grants for PERMISSION_JOB_START. */
const struct grant_parameters *grant_parameters(const struct grant *grant);

PbGrantSnapshot *grant_snapshot(const struct grant *grant, struct arena *arena);

/* Whether a job that was started on `earlier` may run on under `later`. It keeps its limits. */
int grant_check_narrowing(const struct grant *later, const PbGrantSnapshot *earlier,
                          struct error *error);

/* An Assignment is the only thing that starts work on a worker, and only this makes one. */
PbAssignment *grant_assign(const struct grant *grant, Bytes job, struct arena *arena);
