/* files_out.h: Saves the files that a job fetched. A job chose their names, so nothing is written
 * outside the folder, no link is followed, and no link is made. */
#pragma once
#include "proto/error.h"

/* Saves the files in a result. Files that the job could not provide are reported on standard error.
 * Only a local write error is a failure. */
int files_out_save(const PbResult *result, const char *folder, struct error *error);

/* Reports whether any file could not be fetched or saved. A missing path counts only with
 * `counts_missing`, because a job need not create every requested file. */
bool files_out_are_incomplete(const PbResult *result, bool counts_missing);
