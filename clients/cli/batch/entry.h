/* entry.h: Turns one line of a batch file into a job. */
#pragma once

#include "proto/error.h"
#include "proto/message.h"

/* It always gives a job. Returns -ENOEXEC if the line is a job, but its code cannot be a program.
 * After any other failure, only the job's id and labels may be used. */
int entry_read(Bytes line, const PbJob *defaults, struct arena *arena, PbJob **ret_job,
               struct error *error);

/* Whether the first line of a file shows that it is one JSON value, laid out in some other way. */
bool entry_starts_document(Bytes line);
