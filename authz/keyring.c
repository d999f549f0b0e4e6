#include "authz/keyring.h"

#include <string.h>

#include "base/clock.h"
#include "base/index.h"
#include "base/memory.h"
#include "base/text.h"

struct keyring {
    struct arena *arena;
    struct token **tokens;
    size_t count;
    struct index by_id;
    /* A lookup's timing can reveal only the hash, which does not lead back to a secret. */
    struct index by_hash;
};

struct keyring *keyring_new(void)
{
    struct arena *arena = arena_new();
    struct keyring *keyring = arena_take(arena, sizeof(*keyring));

    keyring->arena = arena;
    return keyring;
}

void keyring_free(struct keyring *keyring)
{
    if (keyring == NULL)
        return;
    index_clear(&keyring->by_id, NULL);
    index_clear(&keyring->by_hash, NULL);
    arena_free(keyring->arena);
}

void keyring_put(struct keyring *keyring, const struct token *token)
{
    struct token *kept = index_find(&keyring->by_id, token->id);

    if (kept != NULL) {
        index_remove(&keyring->by_hash, kept->secret_hash);
        bool was_revoked = kept->is_revoked;

        *kept = *token;
        kept->is_revoked |= was_revoked;
    } else {
        kept = arena_copy(keyring->arena, token, sizeof(*token));
        ARENA_APPEND(keyring->arena, keyring->tokens, keyring->count, kept);
        index_add(&keyring->by_id, kept->id, kept);
    }
    index_add(&keyring->by_hash, kept->secret_hash, kept);
}

size_t keyring_count(const struct keyring *keyring)
{
    return keyring->count;
}

const struct token *keyring_at(const struct keyring *keyring, size_t position)
{
    return keyring->tokens[position];
}

static const struct token *token_if_valid(const struct token *token)
{
    if (token == NULL || token->is_revoked)
        return NULL;
    return token->expires_ms == 0 || clock_calendar_ms() < token->expires_ms ? token : NULL;
}

const struct token *keyring_find_secret(const struct keyring *keyring, const char *secret)
{
    char hash[DIGEST_TEXT_SIZE];

    digest_of(bytes_of(secret, strlen(secret)), hash);
    return token_if_valid(index_find(&keyring->by_hash, hash));
}

const struct token *keyring_find_name(const struct keyring *keyring, const char *name)
{
    for (size_t i = keyring_count(keyring); i-- > 0;) {
        const struct token *token = keyring_at(keyring, i);

        if (text_equal(token->name, name) && text_is_empty(token->environment) &&
            token_if_valid(token) != NULL)
            return token;
    }
    return NULL;
}

bool keyring_vouches_for(const struct keyring *keyring, const char *token_id)
{
    return text_is_empty(token_id) || token_if_valid(index_find(&keyring->by_id, token_id)) != NULL;
}

int64_t keyring_next_expiry_ms(const struct keyring *keyring)
{
    int64_t next_ms = 0;

    for (size_t i = 0; i < keyring->count; i++) {
        int64_t expires_ms = keyring->tokens[i]->expires_ms;

        if (expires_ms != 0 && (next_ms == 0 || expires_ms < next_ms) &&
            token_if_valid(keyring->tokens[i]) != NULL)
            next_ms = expires_ms;
    }
    return next_ms;
}

void token_draw_secret(struct token *token, char secret[SECRET_SIZE])
{
    char *random_part = stpcpy(secret, SECRET_PREFIX);

    identifier_random(random_part, SECRET_SIZE - strlen(SECRET_PREFIX));
    digest_of(bytes_of(secret, strlen(secret)), token->secret_hash);
}

PbToken *token_to_message(const struct token *token, struct arena *arena)
{
    PbToken *message = pb_token_new(arena);

    message->token_id = arena_string(arena, token->id);
    message->name = arena_string(arena, token->name);
    message->role = arena_string(arena, token->role);
    message->environment = arena_string(arena, token->environment);
    message->created_at = clock_format(token->created_ms, arena_take(arena, CLOCK_TEXT_SIZE));
    if (token->expires_ms != 0)
        message->expires_at = clock_format(token->expires_ms, arena_take(arena, CLOCK_TEXT_SIZE));
    message->revoked = token->is_revoked;
    return message;
}
