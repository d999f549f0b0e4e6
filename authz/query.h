/* query.h: Asks the gate what a caller may use, without using it. */
#pragma once

#include "authz/gate.h"

/* Checks a caller's words. The query points into them. */
int query_make(const char *resource, const char *action, char *const *targets, size_t count,
               struct access_query *ret_query, struct error *error);

/* The answer to a query with one target. */
PbAuthorizeResponse *query_answer(const struct decision *decision, struct arena *arena);
