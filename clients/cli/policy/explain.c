/* This command asks the gate one question, without a broker. */
#include "authz/authority.h"
#include "authz/gate.h"
#include "authz/policy/delegation.h"
#include "authz/query.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/text.h"
#include "clients/cli/policy/offline.h"

struct explain_settings {
    char *role;
    char *principal;
    char *user;
    char *channel;
    struct string_list attributes;
    char *resource;
    char *action;
    char *target;
};

struct explanation {
    struct invocation *invocation;
    struct decision decision;
    bool is_decided;
};

static int person_make(struct invocation *invocation, PbOnBehalfOf **ret_person)
{
    const struct explain_settings *settings = invocation->settings;
    PbOnBehalfOf *person = pb_on_behalf_of_new(invocation->arena);

    person->user = settings->user != NULL ? settings->user : "anyone";
    person->channel = text_or_empty(settings->channel);
    for (size_t i = 0; i < settings->attributes.count; i++) {
        char *value = arena_string(invocation->arena, settings->attributes.items[i]);
        char *name = strsep(&value, "=");

        if (value == NULL)
            return invocation_refuse(invocation, "An attribute has no value",
                                     "Write --attribute NAME=VALUE");
        message_map_put(person, "attributes", name, value, invocation->arena);
    }
    *ret_person = person;
    return delegation_validate(person, &invocation->error);
}

/* Makes the principal to ask about. A service's own role is known only if it is given, because
 * tokens are in the broker's store. */
static int principal_make(struct invocation *invocation, PbPrincipal *principal)
{
    const struct explain_settings *settings = invocation->settings;

    principal->name = text_or_empty(settings->principal);
    principal->role = settings->role != NULL ? settings->role : ROLE_OWNER;
    if (settings->resource == NULL ||
        text_is_empty(settings->role != NULL ? settings->role : settings->principal))
        return invocation_refuse(invocation, "It needs --resource, and --role or --principal",
                                 "Write, for example, --role agent --resource tool --target exec");
    if (settings->role != NULL && settings->user == NULL && settings->channel == NULL &&
        settings->attributes.count == 0)
        return 0;
    return person_make(invocation, &principal->on_behalf_of);
}

static void on_decided(void *context, const struct decision *decision, const struct error *refusal)
{
    struct explanation *explanation = context;

    explanation->is_decided = true;
    explanation->decision = *decision;
    if (refusal != NULL)
        explanation->invocation->error = *refusal;
}

static void binding_print(const struct policy *policy, const PbPrincipal *principal)
{
    const PbAuthorization *authorization = policy->config->authorization;
    const PbBinding *binding = delegation_binding(policy, principal);

    for (size_t i = 0; i < authorization->n_bindings; i++)
        if (authorization->bindings[i] == binding)
            printf("role: %s, by authorization.bindings[%zu]\n", binding->role, i);
    if (binding == NULL && !text_is_empty(authorization->default_role))
        printf("role: %s, by authorization.default_role\n", authorization->default_role);
}

static int answer_print(struct invocation *invocation, struct decision *decision)
{
    struct arena *arena = invocation->arena;

    /* The gate refuses a service that may not delegate before it reads the query, so that refusal
     * becomes the answer. */
    if (decision->grant == NULL) {
        decision->permitted = arena_take(arena, sizeof(bool));
        decision->denial = &invocation->error;
    }

    PbAuthorizeResponse *answer = query_answer(decision, arena);
    answer->denial = error_message_translate(answer->denial, arena);
    if (invocation->json) {
        json_print(answer);
    } else {
        printf("%s, by %s\n", answer->allowed ? "allowed" : "denied", answer->rule);
        if (answer->denial != NULL)
            printf("%s [%s]\n", text_shorten(arena, answer->denial->message, KIB),
                   answer->denial->code);
    }
    return answer->allowed ? EXIT_SUCCESS : EXIT_DENIED;
}

static int explain_run(struct invocation *invocation)
{
    const struct explain_settings *settings = invocation->settings;
    PbPrincipal *principal = pb_principal_new(invocation->arena);
    struct authz_request authz_request = {principal, PERMISSION_QUERY};
    struct explanation explanation = {invocation};
    char *target = text_or_empty(settings->target);
    struct policy *policy = NULL;
    struct authority authority;

    if (principal_make(invocation, principal) < 0 ||
        query_make(settings->resource, text_or_empty(settings->action), &target, 1,
                   &authz_request.query, &invocation->error) < 0 ||
        offline_policy_load(invocation, &policy) < 0)
        return -EINVAL;
    if (principal->on_behalf_of != NULL && !invocation->json)
        binding_print(policy, principal);

    AUTO(loop_free) struct event_base *loop = loop_new();
    authority_init(&authority, loop, policy);
    authority_decide(&authority, &authz_request, invocation->arena, on_decided, &explanation);
    while (!explanation.is_decided)
        event_base_loop(loop, EVLOOP_ONCE);
    authority_done(&authority);

    if (explanation.decision.grant == NULL && !error_is_denial(&invocation->error))
        return -EREMOTEIO;
    return answer_print(invocation, &explanation.decision);
}

#define AT(member) offsetof(struct explain_settings, member)

static const struct option explain_options[] = {
    {"role", 0, OPTION_TEXT, AT(role), "ROLE", "the caller's role"},
    {"principal", 0, OPTION_TEXT, AT(principal), "NAME", "a service that calls for a user"},
    {"user", 0, OPTION_TEXT, AT(user), "USER", "that user"},
    {"channel", 0, OPTION_TEXT, AT(channel), "CHANNEL", "where they asked"},
    {"attribute", 0, OPTION_LIST, AT(attributes), "NAME=VALUE", "one of their attributes"},
    {"resource", 0, OPTION_TEXT, AT(resource), "KIND",
     "sandbox, tool, profile, route, model, skill or mcp_server"},
    {"target", 0, OPTION_TEXT, AT(target), "NAME", "which one"},
    {"action", 0, OPTION_TEXT, AT(action), "ACTION", "for an external provider (execute)"},
    {0},
};

const struct command policy_explain_command = {
    .name = "policy explain",
    .summary = "say which rule allows or denies something",
    .usage = "--role ROLE --resource KIND --target NAME\n"
             "--principal NAME --user USER --resource KIND ...",
    .details =
        "Asks the gate, without a broker, and prints the rule that decides. Exits with 0 if it is\n"
        "allowed, and with 77 if not. With --principal, the bindings choose the user's role; add\n"
        "--role to have the service's own role checked too. An external provider is really "
        "asked.\n",
    .options = {explain_options},
    .settings_size = sizeof(struct explain_settings),
    .json_help = "print JSON",
    .run = explain_run,
};
