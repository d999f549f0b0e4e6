#include "authz/identity.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

#include "authz/policy/policy.h"
#include "base/text.h"

bool identity_peer_is_owner(uid_t uid, pid_t pid)
{
    struct stat ours;
    struct stat theirs;
    char path[48];

    snprintf(path, sizeof(path), "/proc/%d/ns/user", pid);
    return uid == geteuid() && stat("/proc/self/ns/user", &ours) == 0 && stat(path, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

char *identity_owner_name(struct arena *arena)
{
    const struct passwd *user = getpwuid(geteuid());

    if (user != NULL && text_is_valid(user->pw_name, strlen(user->pw_name)))
        return arena_format(arena, "unix:%s", user->pw_name);
    return arena_format(arena, "unix:%u", geteuid());
}

/* Finds the token that the credentials present. The result is NULL if they present none. */
static int token_find(const struct token_table *tokens, const struct credentials *credentials,
                      const struct token **ret_token, struct error *error)
{
    if (credentials->foreign_header != NULL)
        return error_set(error, ERROR_FOREIGN_ORIGIN, credentials->foreign_header);
    if (!text_is_empty(credentials->token)) {
        *ret_token = token_table_find_secret(tokens, credentials->token);
        return *ret_token != NULL ? 0 : error_set(error, ERROR_AUTH_INVALID_TOKEN, "token");
    }
    if (!text_is_empty(credentials->fixed_name)) {
        *ret_token = token_table_find_name(tokens, credentials->fixed_name);
        return *ret_token != NULL
                   ? 0
                   : error_set(error, ERROR_LISTENER_TOKEN_MISSING, credentials->fixed_name);
    }
    *ret_token = NULL;
    return 0;
}

int identity_establish(const struct token_table *tokens, const char *owner_name,
                       const struct credentials *credentials, struct arena *arena,
                       PbPrincipal **ret_principal, struct error *error)
{
    PbPrincipal *principal = pb_principal_new(arena);
    const struct token *token = NULL;

    if (token_find(tokens, credentials, &token, error) < 0)
        return -EINVAL;
    if (token != NULL) {
        principal->name = arena_string(arena, token->name);
        principal->role = arena_string(arena, token->role);
        principal->token_id = arena_string(arena, token->id);
        principal->environment = arena_string(arena, token->environment);
    } else if (credentials->forwarded_principal != NULL) {
        principal = message_copy(arena, credentials->forwarded_principal);
    } else if (credentials->is_owner_peer) {
        principal->name = arena_string(arena, owner_name);
        principal->role = ROLE_OWNER;
    } else {
        return error_set(error, ERROR_AUTH_REQUIRED, "token");
    }
    *ret_principal = principal;
    return 0;
}
