/* wish.h: what a person's message asks for. */
#pragma once
#include "authz/policy/policy.h"

enum wish_kind {
    WISH_RUN,
    WISH_HELP,
    WISH_CANCEL,
    WISH_RESET,
    WISH_APPROVE,
    WISH_REJECT,
    WISH_NOTHING
};

/* No text is NULL. */
struct wish {
    enum wish_kind kind;
    char *profile;
    char *language; /* Its own name; empty if none was given. */
    char *code;
    char *job_id;
    char *reason;
};

/* The policy gives the languages. */
struct wish wish_parse(const char *text, const struct policy *policy, struct arena *arena);

/* Whether the code has quotes that a keyboard or a chat program has curled. */
bool code_has_curly_quotes(const char *code);
