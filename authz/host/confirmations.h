/* confirmations.h: a profile's paths mean something only on a worker's host, so its operator
 * confirms them there. No broker can open a folder that was not confirmed. */
#pragma once

#include "authz/host/ledger.h"

extern const struct ledger_type confirmations_type;

/* Where the profile's paths lead now. `packed` is from rights_pack, and `config_path` is absolute.
 * The result has no paths if the profile has none. */
int confirmation_resolve(const char *name, const PbProfile *profile, Bytes packed,
                         const char *config_path, struct arena *arena,
                         PbConfirmation **ret_confirmation, struct error *error);

/* Whether what was resolved is what the ledger has. */
int confirmation_check(const struct ledger *ledger, const PbConfirmation *resolved,
                       struct error *error);
