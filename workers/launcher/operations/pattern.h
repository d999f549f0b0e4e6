/* pattern.h: shell patterns for paths, in which a part "**" stands for any number of folders. */
#pragma once

#include <stdbool.h>

bool pattern_matches(const char *pattern, const char *path);

/* Whether anything beneath that folder could match. */
bool pattern_reaches_into(const char *pattern, const char *folder);
