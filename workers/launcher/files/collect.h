/* collect.h: Reads the files that a job asked to fetch, from inside its sandbox and with its
 * rights, after its last process has ended. The host never follows a path that a job shaped. */
#pragma once
#include "workers/launcher/protocol/protocol.h"

/* Writes the contents to JOB_FD_FETCHED and a Manifest to JOB_FD_MANIFEST. A path that cannot be
 * read gets an entry with its errno; the function fails only if it cannot deliver. */
int collect_files(const int fds[JOB_FD_COUNT]);
