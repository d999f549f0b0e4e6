#include "authz/authority.h"

#include "base/text.h"
#include "proto/web/http.h"

struct consultation {
    struct authority *authority;
    const struct petition *petition;
    struct inquiry inquiry;
    char fingerprint[DIGEST_TEXT_SIZE]; /* Of the policy whose provider was asked. */
    decided_fn *on_decided;
    void *context;
};

void authority_init(struct authority *authority, struct event_base *loop, struct policy *policy)
{
    *authority = (struct authority){policy, keyring_new(), http_new(loop)};
}

void authority_done(struct authority *authority)
{
    http_free(authority->http);
    keyring_free(authority->keyring);
    policy_free(authority->policy);
    *authority = (struct authority){0};
}

void authority_swap(struct authority *authority, struct policy *policy)
{
    policy_free(authority->policy);
    authority->policy = policy;
    authority->generation++;
}

static void consultation_advance(void *context)
{
    struct consultation *consultation = context;
    const struct authority *authority = consultation->authority;
    const struct policy *policy = authority->policy;
    struct inquiry *inquiry = &consultation->inquiry;
    struct decision decision;
    struct error error;

    if (!text_equal(consultation->fingerprint, policy->fingerprint))
        *inquiry = (struct inquiry){inquiry->arena, .on_settled = consultation_advance,
                                    .context = context};
    memcpy(consultation->fingerprint, policy->fingerprint, sizeof(policy->fingerprint));

    int status =
        gate_decide(policy, authority->keyring, consultation->petition, inquiry, &decision, &error);
    if (status == -EINPROGRESS) {
        if (policy->provider->ask(policy, authority->http, inquiry) == 0)
            return;
        decision.rule = "authorization.provider";
        error_set(&error, ERROR_OVERLOADED, "questions for its provider");
    }
    consultation->on_decided(consultation->context, &decision, status < 0 ? &error : NULL);
}

void authority_decide(struct authority *authority, const struct petition *petition,
                      struct arena *arena, decided_fn *on_decided, void *context)
{
    struct consultation *consultation = arena_take(arena, sizeof(*consultation));

    *consultation = (struct consultation){authority, petition, {arena}, "", on_decided, context};
    consultation_advance(consultation);
}
