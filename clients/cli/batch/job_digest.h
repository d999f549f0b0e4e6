/* job_digest.h: Computes the digest by which --resume knows that a result is for the same job under
 * the same limits. It covers everything that can change a result, and nothing about how it is
 * sent. */
#pragma once

#include "base/index.h"
#include "clients/core/connection.h"

/* This caches the digest that the broker has given for each profile. A zeroed cache is empty. */
struct profile_digests {
    struct arena *arena;
    struct index by_name;
};

void profile_digests_done(struct profile_digests *digests);

/* The first call for each profile asks the broker, and runs the event loop until it answers. The
 * digest is empty for a profile that the caller cannot use. */
int profile_digests_get(struct profile_digests *digests, struct connection *connection,
                        const char *profile, const char **ret_digest, struct error *error);

/* Returns a job's digest. `context` covers anything else that the result depends on, such as the
 * digest of the job's profile. */
char *job_digest(const PbJob *job, const char *context, struct arena *arena);
