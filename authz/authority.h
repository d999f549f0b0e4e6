/* authority.h: Holds the policy and the tokens that are in force, and takes a request through the
 * gate when it may have to wait for an external provider. Event-loop thread only. */
#pragma once

#include "authz/gate.h"
#include "base/loop.h"

struct authority {
    struct policy *policy;
    struct token_table *tokens;
    struct http *http;
    /* Rises whenever a right may have been taken away. An older decision is then stale. */
    unsigned generation;
};

/* Takes the policy. It starts with no tokens. */
void authority_init(struct authority *authority, struct event_base *loop, struct policy *policy);

/* Authorization requests that wait for a provider are dropped without a callback. Accepts a zeroed
 * one. */
void authority_done(struct authority *authority);

/* Takes the new policy, and frees the old. */
void authority_swap(struct authority *authority, struct policy *policy);

/* `refusal` is NULL if the decision has a grant, and lasts until this returns. */
typedef void decided_fn(void *context, const struct decision *decision,
                        const struct error *refusal);

/* Calls back once: from inside this function, unless an external provider has to be asked. The
 * decision is always that of the policy in force at that moment. It lives in the arena, which like
 * the authorization request must last until then. */
void authority_decide(struct authority *authority, const struct authz_request *authz_request,
                      struct arena *arena, decided_fn *on_decided, void *context);
