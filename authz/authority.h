/* authority.h: Holds the policy and the tokens that are in force, and takes a request through the
 * gate when it may have to wait for an external provider. Event-loop thread only. */
#pragma once

#include "authz/gate.h"
#include "base/loop.h"

struct authority {
    struct policy *policy;
    struct token_table *tokens;
    struct http *http;
    /* This counter rises whenever a right may have been taken away. A decision that was made under
     * a lower value is stale. */
    unsigned generation;
};

/* Takes ownership of the policy. The authority starts with no tokens. */
void authority_init(struct authority *authority, struct event_base *loop, struct policy *policy);

/* Frees what the authority holds, and drops the requests that wait for a provider without calling
 * them back. It accepts a zeroed authority. */
void authority_done(struct authority *authority);

/* Takes ownership of the new policy, and frees the old one. */
void authority_swap(struct authority *authority, struct policy *policy);

/* Receives a decision. `refusal` is NULL if the decision has a grant. Otherwise it is valid until
 * the callback returns. */
typedef void decided_fn(void *context, const struct decision *decision,
                        const struct error *refusal);

/* Decides a request and calls back exactly once. The callback runs inside this function, unless an
 * external provider has to be asked. The decision always follows the policy that is in force when
 * the callback runs. It is allocated in the arena. The arena and the request must both stay valid
 * until the callback. */
void authority_decide(struct authority *authority, const struct authz_request *authz_request,
                      struct arena *arena, decided_fn *on_decided, void *context);
