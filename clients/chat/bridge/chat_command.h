/* chat_command.h: Parses a person's message into a command. */
#pragma once
#include "authz/policy/policy.h"

enum chat_command_kind {
    CHAT_COMMAND_RUN,
    CHAT_COMMAND_HELP,
    CHAT_COMMAND_CANCEL,
    CHAT_COMMAND_RESET,
    CHAT_COMMAND_APPROVE,
    CHAT_COMMAND_REJECT,
    CHAT_COMMAND_NOTHING
};

/* No text is NULL. */
struct chat_command {
    enum chat_command_kind kind;
    char *profile;
    char *language; /* Its own name; empty if none was given. */
    char *code;
    char *job_id;
    char *reason;
};

/* The policy gives the languages. */
struct chat_command chat_command_parse(const char *text, const struct policy *policy,
                                       struct arena *arena);

/* Whether the code has quotes that a keyboard or a chat program has curled. */
bool code_has_curly_quotes(const char *code);
