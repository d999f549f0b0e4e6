/* collect.h: Reads the files that a job asked to fetch. This happens inside the sandbox and with
 * the job's rights, after its last process has ended. So the host never follows a path that a job
 * controls. */
#pragma once
#include "workers/launcher/protocol/protocol.h"

/* Writes the contents to JOB_FD_FETCHED and a Manifest to JOB_FD_MANIFEST. A path that cannot be
 * read gets an entry with its errno. The function fails only if it cannot write to those
 * descriptors. */
int collect_files(const int fds[JOB_FD_COUNT]);
