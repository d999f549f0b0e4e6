/* local_files.h: Reads the local files that a batch's lines name.
 *
 * A case's files become blobs, so each is sent once however many jobs name it. A judge's code and
 * other files are put into the job. A zeroed struct local_files takes paths from the current
 * folder. */
#pragma once
#include "base/index.h"
#include "clients/core/connection.h"
#include "proto/codec/json.h"

struct local_files {
    const char *folder; /* Relative paths start here. It may be NULL. */
    struct arena *arena;
    struct index by_path;
    struct index by_digest;
};

void local_files_done(struct local_files *files);

/* Replaces each key of a job that ends in "_path" by the content or the digest that it stands for.
 */
int local_files_resolve(struct local_files *files, json_t *job, struct error *error);

/* Sends the job's blobs, unless the broker has them. */
int local_files_send(struct local_files *files, struct connection *connection, const PbJob *job,
                     struct error *error);
