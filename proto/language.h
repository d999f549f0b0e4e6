/* language.h: the languages that `code` may be written in, as data. */
#pragma once
#include "proto/error.h"

struct language {
    const char *name;
    const char *aliases[3];
    const char *interpreter; /* Looked for on the sandbox's PATH. */
    const char *source_name; /* What the code's file is called. */
    const char *package;     /* Debian's, for the interpreter. */
    /* For inline Python, how its runner compiles the code: "exec" or "eval". Else NULL. */
    const char *inline_mode;
};

/* Ends with a zeroed one. */
extern const struct language language_table[];

/* Accepts NULL. */
static inline bool language_is_inline(const struct language *language)
{
    return language != NULL && language->inline_mode != NULL;
}

/* The language of a job that has been validated; NULL if it is not `code`. */
const struct language *language_of(const PbJob *job);

/* By name or alias, in any case. */
int language_find(const char *name, const struct language **ret_language, struct error *error);
