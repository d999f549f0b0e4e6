/* expression.h: Compiles and runs the regular expressions of Grep. They are PCRE2's, which is the
 * syntax that people know from Python and JavaScript, and which takes POSIX extended expressions
 * too. */
#pragma once
#include "base/arena.h"
#include "proto/schema.h"

struct expression;

/* Returns NULL if the pattern is not valid, and then `problem` says why. */
struct expression *expression_new(const PbGrepRequest *request, char *problem, size_t problem_size);

/* Accepts NULL. */
void expression_free(struct expression *expression);
DEFINE_RELEASE(struct expression *, expression_free)

/* Returns 1 if the line has a match, 0 if not, or -E2BIG if the search takes too long. */
int expression_search(struct expression *expression, const char *line);
