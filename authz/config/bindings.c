#include "authz/config/bindings.h"

#include <strings.h>

#include "authz/policy/delegation.h"
#include "authz/policy/values.h"
#include "base/text.h"

/* The chat bridge sends this attribute for every user. */
#define ATTRIBUTE_GUEST "guest"

static int value_validate(const char *path, const char *value, struct error *error)
{
    if (!text_is_trimmed(value))
        return error_set(error, ERROR_INVALID_VALUE, path, "is empty or has a space at one end",
                         "Give it the exact value, or leave the key out to match everyone");
    if (strchr(value, '*') != NULL)
        return error_set(error, ERROR_INVALID_VALUE, path,
                         "is a pattern, and only exact values match",
                         "Write a binding for each value, or leave the key out to match everyone");
    if (strlen(value) > DELEGATION_TEXT_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, path, "256B", "No caller can send a longer one");
    return 0;
}

static int id_validate(const char *path, const char *id, struct error *error)
{
    if (strchr(id, ',') != NULL)
        return error_set(error, ERROR_INVALID_VALUE, path, "is read as one id",
                         "Write a binding for each");
    return value_validate(path, id, error);
}

static bool key_is_misspelt_guest(const char *key)
{
    return strcasecmp(key, ATTRIBUTE_GUEST) != 0 && text_resembles(key, ATTRIBUTE_GUEST);
}

static int attribute_validate(const char *path, const char *key, const char *value,
                              struct error *error)
{
    if (value_validate(path, key, error) < 0 ||
        (!text_is_empty(value) && value_validate(path, value, error) < 0))
        return -EINVAL;
    if (key_is_misspelt_guest(key))
        return error_set(error, ERROR_INVALID_VALUE, path, "is not the attribute 'guest'",
                         "Write 'guest', or give your own attribute a name that is less like it");
    if (strcasecmp(key, ATTRIBUTE_GUEST) == 0 && !attribute_values_match(value, "true") &&
        !attribute_values_match(value, "false"))
        return error_set(error, ERROR_INVALID_VALUE, path, "must be true or false",
                         "Write it like guest: true");
    return 0;
}

static int binding_validate(const PbBinding *binding, const char *path, struct arena *arena,
                            struct error *error)
{
    if ((binding->principal_setting_case != 0 &&
         name_check(arena_format(arena, "%s.principal", path), binding->principal, error) < 0) ||
        (binding->user_setting_case != 0 &&
         id_validate(arena_format(arena, "%s.user", path), binding->user, error) < 0) ||
        (binding->channel_setting_case != 0 && !text_is_empty(binding->channel) &&
         id_validate(arena_format(arena, "%s.channel", path), binding->channel, error) < 0))
        return -EINVAL;

    for (size_t i = 0; i < binding->n_attributes; i++) {
        const char *key = binding->attributes[i]->key;

        if (attribute_validate(arena_format(arena, "%s.attributes.%s", path, key), key,
                               binding->attributes[i]->value, error) < 0)
            return -EINVAL;
    }
    return 0;
}

/* Makes a principal with exactly the properties that the binding requires. A property that it does
 * not require is set to "*", which no valid binding can match on. */
static PbPrincipal *principal_for_binding(const PbBinding *binding, struct arena *arena)
{
    PbPrincipal *principal = pb_principal_new(arena);
    PbOnBehalfOf *person = principal->on_behalf_of = pb_on_behalf_of_new(arena);

    principal->name = binding->principal_setting_case != 0 ? binding->principal : "*";
    person->user = binding->user_setting_case != 0 ? binding->user : "*";
    person->channel = binding->channel_setting_case != 0 ? binding->channel : "*";
    /* All protobuf-c maps from string to string have the same entry layout, so this cast is
     * safe. */
    person->attributes = (PbOnBehalfOfAttributesEntry **)binding->attributes;
    person->n_attributes = binding->n_attributes;
    return principal;
}

static int order_validate(const PbAuthorization *given, size_t position, const char *path,
                          struct arena *arena, struct error *error)
{
    const PbPrincipal *caller = principal_for_binding(given->bindings[position], arena);
    size_t first = 0;

    while (first < position && !binding_matches(given->bindings[first], caller))
        first++;
    if (text_equal(given->bindings[first]->role, given->bindings[position]->role))
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, path,
                     arena_format(arena, "is never used, since bindings[%zu] matches first", first),
                     "Move it above that one, or remove it");
}

int bindings_validate(const PbAuthorization *given, struct arena *arena, struct error *error)
{
    for (size_t i = 0; i < given->n_bindings; i++) {
        const char *path = arena_format(arena, "authorization.bindings[%zu]", i);

        if (binding_validate(given->bindings[i], path, arena, error) < 0 ||
            order_validate(given, i, path, arena, error) < 0)
            return -EINVAL;
    }
    return 0;
}
