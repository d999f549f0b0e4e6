/* filter.h: Reads the fields by which a listing is narrowed. */
#pragma once
#include <stdint.h>

#include "proto/error.h"

/* Returns NULL for an empty field, which matches any value. */
const char *filter_text(const char *text);

/* Reads the fields `since` and `until`. An empty one leaves that end of the period open. */
int filter_period(const char *since, const char *until, int64_t *ret_since_ms,
                  int64_t *ret_until_ms, struct error *error);
