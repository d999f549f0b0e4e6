/* query.h: Builds and answers the queries with which a caller asks what it may use, without using
 * it. */
#pragma once

#include "authz/gate.h"

/* Validates a caller's resource, action and targets, and makes a query that points to them. */
int query_make(const char *resource, const char *action, char *const *targets, size_t count,
               struct access_query *ret_query, struct error *error);

/* Makes the response to a query that has one target. */
PbAuthorizeResponse *query_answer(const struct decision *decision, struct arena *arena);
