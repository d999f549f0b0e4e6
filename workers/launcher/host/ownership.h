/* ownership.h: Lets a job write to host folders under a root worker, where the job's user owns
 * nothing on the host. An id-mapped mount makes it the owner of a host folder for as long as it
 * looks through that mount, so that what it writes there belongs on the disk to the folder's real
 * owner. */
#pragma once

#include "proto/schema.h"

/* For a detached tree. `job_id` is the job's user and group as the host knows them. */
int ownership_lend(int tree_fd, const PbLayoutRoot *root, unsigned job_id);
