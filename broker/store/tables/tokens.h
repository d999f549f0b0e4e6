/* tokens.h: Reads and writes the table of tokens. Calls block, as database.h describes. */
#pragma once
#include "broker/store/sql/engine.h"

/* Adds the token, or replaces the one of that id. */
int database_token_save(struct database *database, const struct token *token,
                        int64_t *ret_revision);

/* Loads the tokens that have changed since `*revision`, and updates that. Start with 0. */
int database_tokens_load(struct database *database, struct token_table *tokens, int64_t *revision);
