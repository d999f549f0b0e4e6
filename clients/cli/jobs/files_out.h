/* files_out.h: Saves the files that a job fetched. A job chose their names, so nothing is written
 * outside the folder, no link is followed, and no link is made. */
#pragma once
#include "proto/error.h"

/* The result holds the contents. What the job could not give is reported on standard error; only
 * what cannot be written here is a failure. */
int files_out_save(const PbResult *result, const char *folder, struct error *error);

/* Whether something could not be fetched or saved. A path that does not exist counts only if
 * `counts_missing`, since a job need not make all that is asked for. */
bool files_out_are_incomplete(const PbResult *result, bool counts_missing);
