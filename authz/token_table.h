/* token_table.h: Holds the bearer tokens that the broker knows, by the hashes of their secrets. */
#pragma once
#include "base/identifier.h"
#include "proto/codec/digest.h"
#include "proto/schema.h"

#define TOKEN_NAME_SIZE 65
#define TOKENS_MAX 100000
#define SECRET_PREFIX "sg_"
#define SECRET_SIZE 56

struct token {
    char id[IDENTIFIER_SIZE];
    char name[TOKEN_NAME_SIZE];
    char role[TOKEN_NAME_SIZE];
    char environment[TOKEN_NAME_SIZE];
    char secret_hash[DIGEST_TEXT_SIZE];
    char request_hash[DIGEST_TEXT_SIZE]; /* Of its creator and idempotency key; else empty. */
    int64_t created_ms;
    int64_t expires_ms; /* 0 for never. */
    bool is_revoked;
};

struct token_table;

struct token_table *token_table_new(void);

/* Accepts NULL. */
void token_table_free(struct token_table *tokens);

/* Adds a copy, or replaces the token of that id. One that was revoked stays so. */
void token_table_put(struct token_table *tokens, const struct token *token);

/* In the order in which they were added. */
size_t token_table_count(const struct token_table *tokens);
const struct token *token_table_at(const struct token_table *tokens, size_t position);

/* NULL unless there is such a token and it is neither revoked nor expired. */
const struct token *token_table_find_secret(const struct token_table *tokens, const char *secret);

/* The same for the newest token that has that name and a role. */
const struct token *token_table_find_name(const struct token_table *tokens, const char *name);

/* Whether a caller who was known by that token still is. An empty id stands for the socket. */
bool token_table_is_valid(const struct token_table *tokens, const char *token_id);

/* When the next valid token expires; 0 if none will. */
int64_t token_table_next_expiry_ms(const struct token_table *tokens);

/* Makes a secret of 260 random bits, and puts its hash in the token. */
void token_draw_secret(struct token *token, char secret[SECRET_SIZE]);

PbToken *token_to_message(const struct token *token, struct arena *arena);
