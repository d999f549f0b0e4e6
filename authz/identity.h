/* identity.h: Establishes who is making a call, which is the gate's first check. */
#pragma once
#include <sys/types.h>

#include "authz/token_table.h"
#include "proto/error.h"

/* Credentials are what a listener knows about a caller. */
struct credentials {
    const char *token; /* This is empty if no token was sent. */
    bool is_owner_peer;
    /* These two apply to a listener with a fixed principal. `fixed_name` names the token to use
     * when the request has none. `foreign_header` names the header, if any, which shows that a web
     * page may have sent the request. */
    const char *fixed_name;
    const char *foreign_header;
    /* This is the caller as identified by another broker in the cluster. The gate still checks that
     * its token is valid. */
    const PbPrincipal *forwarded_principal;
};

/* Reports whether the process at the other end of a Unix socket runs as the broker's own user,
 * outside any sandbox. The jobs of a rootless worker have the same uid, but they are always in
 * another user namespace. */
bool identity_peer_is_owner(uid_t uid, pid_t pid);

/* Returns the principal name of the broker's own user. No token can have a name of this form. */
char *identity_owner_name(struct arena *arena);

/* Identifies the caller. A token takes precedence over the peer's uid. The principal is allocated
 * in the arena. */
int identity_establish(const struct token_table *tokens, const char *owner_name,
                       const struct credentials *credentials, struct arena *arena,
                       PbPrincipal **ret_principal, struct error *error);
