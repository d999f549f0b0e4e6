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

/* This is a parsed message. None of its strings is NULL. */
struct chat_command {
    enum chat_command_kind kind;
    char *profile;
    char *language; /* This is the language's main name, or empty if none was given. */
    char *code;
    char *job_id;
    char *reason;
};

/* Parses a message. The policy supplies the names of the languages. */
struct chat_command chat_command_parse(const char *text, const struct policy *policy,
                                       struct arena *arena);

/* Reports whether the code has curly quotes, which keyboards and chat programs substitute for
 * straight ones. */
bool code_has_curly_quotes(const char *code);
