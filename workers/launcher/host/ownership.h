/* ownership.h: Lets a job write to host folders when the worker runs as root. The job's user then
 * owns nothing on the host. An id-mapped mount makes the job appear to own the folder, and stores
 * what it writes under the folder's real owner. */
#pragma once

#include "proto/schema.h"

/* Applies the mapping to a detached mount. `job_id` is the host's id for the job's user and
 * group. Unless `kept_id` is 0, that user can make files there too. */
int ownership_map_to_job(int tree_fd, const PbLayoutRoot *root, unsigned job_id, unsigned kept_id);
