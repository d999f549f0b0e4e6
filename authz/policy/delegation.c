#include "authz/policy/delegation.h"

#include <strings.h>
#include <sys/param.h>

#include "base/text.h"

#define ATTRIBUTES_MAX 16

int delegation_validate(const PbOnBehalfOf *person, struct error *error)
{
    size_t longest = MAX(strlen(person->user), strlen(person->channel));

    if (text_is_empty(person->user))
        return error_set(error, ERROR_INVALID_VALUE, "on_behalf_of.user", "is missing",
                         "Name the person, or leave on_behalf_of out");
    if (person->n_attributes > ATTRIBUTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "on_behalf_of.attributes", "16",
                         "Send only those that the policy uses");
    for (size_t i = 0; i < person->n_attributes; i++) {
        longest = MAX(longest, strlen(person->attributes[i]->key));
        longest = MAX(longest, strlen(person->attributes[i]->value));
    }
    if (longest > DELEGATION_TEXT_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "on_behalf_of", "256B",
                         "Shorten its user, its channel and each attribute");
    return 0;
}

/* Returns "true" or "false" for the usual spellings of a boolean, and any other value unchanged. */
static const char *value_normalize(const char *value)
{
    static const char *const spellings[][2] = {
        {"true", "false"}, {"yes", "no"}, {"on", "off"}, {"y", "n"}, {"1", "0"}};

    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        for (size_t j = 0; j < 2; j++)
            if (strcasecmp(value, spellings[i][j]) == 0)
                return spellings[0][j];
    return value;
}

bool attribute_values_match(const char *left, const char *right)
{
    return text_equal(value_normalize(left), value_normalize(right));
}

static bool person_has(const PbOnBehalfOf *person, const char *key, const char *value)
{
    for (size_t i = 0; i < person->n_attributes; i++)
        if (strcasecmp(person->attributes[i]->key, key) == 0 &&
            attribute_values_match(person->attributes[i]->value, value))
            return true;
    return false;
}

bool binding_matches(const PbBinding *binding, const PbPrincipal *principal)
{
    const PbOnBehalfOf *person = principal->on_behalf_of;

    if ((binding->principal_setting_case != 0 &&
         !text_equal(binding->principal, principal->name)) ||
        (binding->user_setting_case != 0 && !text_equal(binding->user, person->user)) ||
        (binding->channel_setting_case != 0 && !text_equal(binding->channel, person->channel)))
        return false;
    for (size_t i = 0; i < binding->n_attributes; i++)
        if (!person_has(person, binding->attributes[i]->key, binding->attributes[i]->value))
            return false;
    return true;
}

const PbBinding *delegation_binding(const struct policy *policy, const PbPrincipal *principal)
{
    const PbAuthorization *authorization = policy->config->authorization;

    for (size_t i = 0; i < authorization->n_bindings; i++)
        if (binding_matches(authorization->bindings[i], principal))
            return authorization->bindings[i];
    return NULL;
}

const char *delegation_role(const struct policy *policy, const PbPrincipal *principal)
{
    const PbBinding *binding = delegation_binding(policy, principal);

    return binding != NULL ? binding->role : policy->config->authorization->default_role;
}

const char *owner_of(const PbPrincipal *principal, struct arena *arena)
{
    if (principal->on_behalf_of == NULL)
        return principal->name;
    return arena_format(arena, "%s/%s", principal->name, principal->on_behalf_of->user);
}

bool principals_coincide(const PbPrincipal *left, const PbPrincipal *right)
{
    if (left->on_behalf_of != NULL && right->on_behalf_of != NULL)
        return text_equal(left->on_behalf_of->user, right->on_behalf_of->user);
    return text_equal(left->name, right->name);
}
