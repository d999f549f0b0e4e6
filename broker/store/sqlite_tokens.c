#include "base/text.h"
#include "broker/store/sqlite.h"

#define TOKEN_COLUMNS \
    "id, name, role, environment, secret_hash, request_hash, created_ms, expires_ms, is_revoked"

int database_token_save(struct database *database, const struct token *token)
{
    AUTO_QUERY struct query query =
        query_start(database, "INSERT INTO tokens (" TOKEN_COLUMNS ") VALUES (?,?,?,?,?,?,?,?,?)"
                              " ON CONFLICT (id) DO UPDATE SET secret_hash = excluded.secret_hash,"
                              " is_revoked = max(is_revoked, excluded.is_revoked)");

    query_bind_text(&query, token->id);
    query_bind_text(&query, token->name);
    query_bind_text(&query, token->role);
    query_bind_text(&query, token->environment);
    query_bind_text(&query, token->secret_hash);
    query_bind_text(&query, token->request_hash);
    query_bind_integer(&query, token->created_ms);
    query_bind_integer(&query, token->expires_ms);
    query_bind_integer(&query, token->is_revoked);
    return query_step(&query);
}

int database_tokens_load(struct database *database, struct keyring *keyring)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT " TOKEN_COLUMNS " FROM tokens ORDER BY rowid");
    int rows;

    while ((rows = query_step(&query)) > 0) {
        struct token token = {0};

        text_copy(token.id, sizeof(token.id), query_text(&query));
        text_copy(token.name, sizeof(token.name), query_text(&query));
        text_copy(token.role, sizeof(token.role), query_text(&query));
        text_copy(token.environment, sizeof(token.environment), query_text(&query));
        text_copy(token.secret_hash, sizeof(token.secret_hash), query_text(&query));
        text_copy(token.request_hash, sizeof(token.request_hash), query_text(&query));
        token.created_ms = query_integer(&query);
        token.expires_ms = query_integer(&query);
        token.is_revoked = query_integer(&query) != 0;
        keyring_put(keyring, &token);
    }
    return rows;
}
