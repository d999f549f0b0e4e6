/* outfit.h: what a job's profile comes to on this host, once that has been checked against what the
 * host's operator confirmed and approved. */
#pragma once

#include "authz/host/confirmations.h"
#include "authz/host/executables.h"
#include "authz/host/images.h"
#include "workers/launcher/protocol.h"

/* What a worker knows of its host's operator's word. */
struct steward {
    struct sanctum sanctum;
    struct ledger confirmations;
    struct ledger executables;
    struct hashes hashes;
    struct ledger images;
    struct arena *arena;
    const PbIdMap *image_ids; /* NULL until they are first needed. */
    /* It was started by its broker, whose owner is therefore this host's operator. */
    bool honours_shortcuts;
};

/* The texts must outlive it. */
void steward_init(struct steward *steward, const struct locations *locations, struct arena *arena);
void steward_done(struct steward *steward);

const PbIdMap *steward_image_ids(struct steward *steward);

/* A zeroed one adds nothing to a job. */
struct outfit {
    PbLayout *layout;          /* NULL if it has no roots. */
    const PbNetwork *network;  /* May be NULL. */
    struct words folders;      /* To go before the usual ones on PATH. */
    struct words secrets;      /* NAME=VALUE. */
    const PbExecutable *entry; /* NULL unless the profile lists its programs. */
    const PbImage *image;      /* May be NULL. The layout then has it too. */
};

/* The outfit lives in the arena, and lasts no longer than until the next call. */
int outfit_make(struct steward *steward, const struct abilities *abilities,
                const PbAssignment *assignment, const PbJob *job, struct arena *arena,
                struct outfit *ret_outfit, struct error *error);
