/* resolved_profile.h: Resolves a job's profile on this host, and checks it against what the host's
 * administrator confirmed and approved. */
#pragma once

#include "authz/host/confirmations.h"
#include "authz/host/executables.h"
#include "authz/host/images.h"
#include "workers/isolation/isolation.h"

/* The paths, programs and images that the host's administrator approved. */
struct host_policy {
    struct protected_paths protected_paths;
    struct record_file confirmations;
    struct record_file executables;
    struct hashes hashes;
    struct record_file images;
    struct arena *arena;
    const PbIdMap *image_ids; /* NULL until they are first needed. */
    /* It was started by its broker, whose owner is therefore this host's operator. */
    bool honours_shortcuts;
};

/* The texts must outlive it. */
void host_policy_init(struct host_policy *host_policy, const struct locations *locations,
                      struct arena *arena);
void host_policy_done(struct host_policy *host_policy);

const PbIdMap *host_policy_image_ids(struct host_policy *host_policy);

/* A zeroed one adds nothing to a job. */
struct resolved_profile {
    PbLayout *layout;           /* NULL if it has no roots. */
    const PbNetwork *network;   /* May be NULL. */
    struct string_list folders; /* To go before the usual ones on PATH. */
    struct string_list secrets; /* NAME=VALUE. */
    const PbExecutable *entry;  /* NULL unless the profile lists its programs. */
    const PbImage *image;       /* May be NULL. The layout then has it too. */
};

/* The resolved profile lives in the arena, and lasts no longer than until the next call. */
int resolved_profile_make(struct host_policy *host_policy,
                          const struct isolation_features *features, const PbAssignment *assignment,
                          const PbJob *job, struct arena *arena,
                          struct resolved_profile *ret_resolved, struct error *error);
