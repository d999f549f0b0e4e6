/* confirmations.h: Records which of a profile's paths the administrator of a worker's host has
 * confirmed. No broker can open a folder that was not confirmed. */
#pragma once

#include "authz/host/record_file.h"
#include "proto/message.h"

extern const struct record_file_type confirmations_type;

/* Where the profile's paths lead now. `packed` is from rights_pack, and `config_path` is absolute.
 * The result has no paths if the profile has none. */
int confirmation_resolve(const char *name, const PbProfile *profile, Bytes packed,
                         const char *config_path, struct arena *arena,
                         PbConfirmation **ret_confirmation, struct error *error);

/* Whether what was resolved is what the record file has. */
int confirmation_check(const struct record_file *record_file, const PbConfirmation *resolved,
                       struct error *error);
