/* language.h: Derives facts from a Language's definition. */
#pragma once

#include "proto/schema.h"

/* For inline Python, how its runner compiles the code: "exec" or "eval". Else NULL. It takes a
 * language's own name, which is what the broker puts in a job. */
const char *language_inline_mode(const char *name);

/* What a job in it starts with: the compiler if there is one. */
const char *language_program(const PbLanguage *language);
