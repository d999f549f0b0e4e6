/* values.h: Checks the kinds of value that appear both in the configuration and in requests. */
#pragma once
#include "proto/error.h"

/* Finds `value` among `choices`, which end with NULL. An empty value means the first. */
int setting_choose(const char *path, const char *value, const char *const *choices,
                   size_t *ret_index, struct error *error);

/* For the names of roles, profiles and tokens. */
int name_check(const char *path, const char *name, struct error *error);
