/* identity.h: Establishes who is making a call. The gate's first check. */
#pragma once
#include <sys/types.h>

#include "authz/token_table.h"
#include "proto/error.h"

/* What a transport knows about a caller. */
struct credentials {
    const char *token; /* Empty if none was sent. */
    bool is_owner_peer;
    /* For a listener with a fixed principal: the name of the token that stands in for a missing
     * one; and the header, if any, which shows that a web page may be behind the request. */
    const char *fixed_name;
    const char *foreign_header;
    /* Who another broker on our store found the caller to be. The gate still checks its token. */
    const PbPrincipal *vouched;
};

/* Whether the process at the other end of a Unix socket is the broker's own user, outside any
 * sandbox. Jobs of a worker without root have that same uid, but never our user namespace. */
bool identity_peer_is_owner(uid_t uid, pid_t pid);

/* The name of the principal that such a peer has. Tokens cannot have names of this form. */
char *identity_owner_name(struct arena *arena);

/* A token, when one is sent, wins. The principal lives in the arena. */
int identity_establish(const struct token_table *tokens, const char *owner_name,
                       const struct credentials *credentials, struct arena *arena,
                       PbPrincipal **ret_principal, struct error *error);
