#include "broker/store/tables/tokens.h"

#include <sys/param.h>

#include "base/text.h"
#include "broker/store/sql/engine.h"
#include "broker/store/sql/query.h"

#define TOKEN_COLUMNS \
    "id, name, role, environment, secret_hash, request_hash, created_ms, expires_ms, is_revoked"

/* A lock makes brokers write one after another, so that revisions are committed in order. */
static int turn_take(struct database *database)
{
    AUTO_QUERY struct query query = query_start(database, "LOCK TABLE tokens IN EXCLUSIVE MODE");

    return database_is_shared(database) ? query_step(&query) : 0;
}

int database_token_save(struct database *database, const struct token *token, int64_t *ret_revision)
{
    AUTO_QUERY struct query query = query_start(
        database, "INSERT INTO tokens (" TOKEN_COLUMNS ", revision)"
                  " VALUES (?,?,?,?,?,?,?,?,?, (SELECT coalesce(max(revision), 0) + 1 FROM tokens))"
                  " ON CONFLICT (id) DO UPDATE SET secret_hash = excluded.secret_hash, revision = "
                  "excluded.revision,"
                  " is_revoked = tokens.is_revoked | excluded.is_revoked RETURNING revision");

    int status = turn_take(database);
    if (status < 0)
        return status;

    query_bind_text(&query, token->id);
    query_bind_text(&query, token->name);
    query_bind_text(&query, token->role);
    query_bind_text(&query, token->environment);
    query_bind_text(&query, token->secret_hash);
    query_bind_text(&query, token->request_hash);
    query_bind_integer(&query, token->created_ms);
    query_bind_integer(&query, token->expires_ms);
    query_bind_integer(&query, token->is_revoked);
    status = query_fetch(&query);
    if (status == 0)
        *ret_revision = query_integer(&query);
    return status;
}

int database_tokens_load(struct database *database, struct token_table *tokens, int64_t *revision)
{
    AUTO_QUERY struct query query =
        query_start(database, "SELECT " TOKEN_COLUMNS
                              ", revision FROM tokens WHERE revision > ? ORDER BY number + 0");
    int rows;

    query_bind_integer(&query, *revision);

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
        token_table_put(tokens, &token);

        int64_t changed = query_integer(&query);
        *revision = MAX(*revision, changed);
    }
    return rows;
}
