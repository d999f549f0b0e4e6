/* entry.h: Turns one line of a batch file into a job. */
#pragma once

#include "clients/cli/batch/local_files.h"
#include "proto/error.h"
#include "proto/message.h"

/* Parses a line, and sets `ret_job` even on failure. Returns -ENOEXEC if the line is a valid job
 * whose code cannot be a program. After any other failure, only the job's id and labels may be
 * used. */
int entry_read(Bytes line, const PbJob *defaults, struct local_files *files, struct arena *arena,
               PbJob **ret_job, struct error *error);
