/* confirmations.h: Records which of a profile's paths the administrator of a worker's host has
 * confirmed. A broker cannot give a job access to a path that was not confirmed. */
#pragma once

#include "authz/host/record_file.h"
#include "proto/message.h"

extern const struct record_file_type confirmations_type;

/* Resolves a profile's paths on this host. `packed` comes from rights_pack, and `config_path` must
 * be absolute. The result has no paths if the profile has none. */
int confirmation_resolve(const char *name, const PbProfile *profile, Bytes packed,
                         const char *config_path, struct arena *arena,
                         PbConfirmation **ret_confirmation, struct error *error);

/* Checks that the resolved paths are the same as those that the administrator confirmed. */
int confirmation_check(const struct record_file *record_file, const PbConfirmation *resolved,
                       struct error *error);
