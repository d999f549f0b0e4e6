/* language.h: the languages that `code` may be written in, as data. */
#pragma once
#include "proto/error.h"

struct language {
    const char *name;
    const char *aliases[3];
    const char *interpreter; /* Looked for on the sandbox's PATH. */
    const char *source_name; /* What the code's file is called. */
    const char *package;     /* Debian's, for the interpreter. */
};

/* Ends with a zeroed one. */
extern const struct language language_table[];

/* By name or alias, in any case. */
int language_find(const char *name, const struct language **ret_language, struct error *error);
