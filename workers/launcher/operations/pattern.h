/* pattern.h: shell patterns for paths, in which a part "**" stands for any number of folders. */
#pragma once

#include "base/words.h"

/* Gives the alternatives that its braces stand for, as a shell would; -E2BIG past 256. */
int pattern_expand(const char *pattern, struct arena *arena, struct words *alternatives);

bool patterns_match(const struct words *patterns, const char *path);

/* Whether anything beneath that folder could match. */
bool patterns_reach_into(const struct words *patterns, const char *folder);
