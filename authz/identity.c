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

int identity_establish(const struct keyring *keyring, const char *owner_name,
                       const struct credentials *credentials, struct arena *arena,
                       PbPrincipal **ret_principal, struct error *error)
{
    PbPrincipal *principal = pb_principal_new(arena);

    if (!text_is_empty(credentials->token)) {
        const struct token *token = keyring_find_secret(keyring, credentials->token);
        if (token == NULL)
            return error_set(error, ERROR_AUTH_INVALID_TOKEN, "token");
        principal->name = arena_string(arena, token->name);
        principal->role = arena_string(arena, token->role);
        principal->token_id = arena_string(arena, token->id);
        principal->environment = arena_string(arena, token->environment);
    } else if (credentials->is_owner_peer) {
        principal->name = arena_string(arena, owner_name);
        principal->role = ROLE_OWNER;
    } else {
        return error_set(error, ERROR_AUTH_REQUIRED, "token");
    }
    *ret_principal = principal;
    return 0;
}
