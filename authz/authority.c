#include "authz/authority.h"

#include "base/text.h"
#include "proto/web/http.h"

struct pending_decision {
    struct authority *authority;
    const struct authz_request *authz_request;
    struct query_batch queries;
    /* This is the fingerprint of the policy whose provider was asked. */
    char fingerprint[DIGEST_TEXT_SIZE];
    decided_fn *on_decided;
    void *context;
};

void authority_init(struct authority *authority, struct event_base *loop, struct policy *policy)
{
    *authority = (struct authority){policy, token_table_new(), http_new(loop)};
}

void authority_done(struct authority *authority)
{
    http_free(authority->http);
    token_table_free(authority->tokens);
    policy_free(authority->policy);
    *authority = (struct authority){0};
}

void authority_swap(struct authority *authority, struct policy *policy)
{
    policy_free(authority->policy);
    authority->policy = policy;
    authority->generation++;
}

static void pending_decision_advance(void *context)
{
    struct pending_decision *pending = context;
    const struct authority *authority = pending->authority;
    const struct policy *policy = authority->policy;
    struct query_batch *queries = &pending->queries;
    struct decision decision;
    struct error error;

    if (!text_equal(pending->fingerprint, policy->fingerprint))
        *queries = (struct query_batch){queries->arena, .on_settled = pending_decision_advance,
                                        .context = context};
    memcpy(pending->fingerprint, policy->fingerprint, sizeof(policy->fingerprint));

    int status =
        gate_decide(policy, authority->tokens, pending->authz_request, queries, &decision, &error);
    if (status == -EINPROGRESS) {
        if (policy->provider->ask(policy, authority->http, queries) == 0)
            return;
        decision.rule = "authorization.provider";
        error_set(&error, ERROR_OVERLOADED, "questions for its provider");
    }
    pending->on_decided(pending->context, &decision, status < 0 ? &error : NULL);
}

void authority_decide(struct authority *authority, const struct authz_request *authz_request,
                      struct arena *arena, decided_fn *on_decided, void *context)
{
    struct pending_decision *pending = arena_take(arena, sizeof(*pending));

    *pending =
        (struct pending_decision){authority, authz_request, {arena}, "", on_decided, context};
    pending_decision_advance(pending);
}
