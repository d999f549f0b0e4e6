/* values.h: Checks the kinds of value that appear both in the configuration and in requests. */
#pragma once
#include "proto/error.h"

/* Finds `value` in the NULL-terminated `choices`. An empty value selects the first choice. */
int setting_choose(const char *path, const char *value, const char *const *choices,
                   size_t *ret_index, struct error *error);

/* Checks the name of a role, a profile or a token. */
int name_check(const char *path, const char *name, struct error *error);
