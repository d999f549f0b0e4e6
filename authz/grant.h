/* grant.h: A grant is the proof that the gate permitted a call. Its structure is private to this
 * folder, so no other code can make one. */
#pragma once

#include "authz/policy/guard.h"
#include "authz/quota.h"
#include "proto/model/image.h"

/* A permission says what a caller needs in order to make a call. No permission has the value zero,
 * so a call cannot be left without one by mistake. */
enum permission {
    PERMISSION_IDENTITY = 1, /* The caller is known, and is not a worker. */
    PERMISSION_QUERY,        /* The same holds, and the decision also answers a query. */
    PERMISSION_WORKER,
    PERMISSION_ROUTE,  /* The caller may use an administrative route. */
    PERMISSION_UPLOAD, /* The caller may use the upload tool. It needs no right to the sandbox. */
    PERMISSION_SANDBOX,
    PERMISSION_JOB_READ,    /* The caller may use the sandbox, or the route jobs:read_any. */
    PERMISSION_JOB_CONTROL, /* The caller may use the sandbox, or the route jobs:control_any. */
    /* The caller may use the sandbox, and everything that the job's Needs message lists. */
    PERMISSION_JOB_START,
};

/* These are the limits and settings that the gate granted to a job. The broker must enforce
 * them. */
struct grant_parameters {
    PbLimits limits;
    PbLimits compile_limits; /* This is zeroed if nothing is compiled. */
    PbLimits sandbox_limits; /* These limits apply to a held sandbox as a whole. */
    /* The first two are zeroed if the job has no such judge. */
    PbLimits checker_limits;
    PbLimits interactor_limits;
    PbLimits judge_compile_limits;
    struct environment environment;
    struct guard guard;
    struct quota_parameters quota;
    char profile_name[NAME_SIZE];
    Bytes profile; /* This is the profile as rights_pack encodes it. */
    Bytes images;  /* This is a packed ImageGrant. It is empty if the job names no image. */
    PbListenPorts broker_ports;
    bool is_best_effort;
    bool needs_gvisor;
    bool needs_approval;
    bool needs_checkpoint;
};

struct grant;

const struct grant *grant_copy(const struct grant *grant, struct arena *arena);

/* Reports whether the call may refer to jobs that belong to other callers. */
bool grant_covers_any_job(const struct grant *grant);

/* The functions from here on accept only grants for PERMISSION_JOB_START. */
const struct grant_parameters *grant_parameters(const struct grant *grant);

PbGrantSnapshot *grant_snapshot(const struct grant *grant, struct arena *arena);

/* Returns what each image that the job names may mean. */
PbImageGrant *grant_images(const struct grant *grant, struct arena *arena);

/* Checks that a job that was started with the `earlier` grant may keep running under the `later`
 * one. The job keeps its original limits. */
int grant_check_narrowing(const struct grant *later, const PbGrantSnapshot *earlier,
                          struct error *error);

/* Makes the Assignment message that starts a job on a worker. No other function makes one, so no
 * job can run without a grant. */
PbAssignment *grant_assign(const struct grant *grant, Bytes job, struct arena *arena);
