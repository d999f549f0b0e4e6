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
    CHAT_COMMAND_GET,
    CHAT_COMMAND_NOTHING
};

/* This is a parsed message. None of its strings is NULL. */
struct chat_command {
    enum chat_command_kind kind;
    char *profile;
    char *
        language; /* This is the language's main name if it is known, or empty if none was given. */
    char *code;
    char *job_id;
    char *reason;
    char *path;
};

/* Parses a message. The policy supplies the names of the languages. With `has_markdown_fences`, a
 * word that is alone after a fence names a language even if it is not one of them. */
struct chat_command chat_command_parse(const char *text, const struct policy *policy,
                                       bool has_markdown_fences, struct arena *arena);

/* Reports whether the command approves, rejects or cancels a job that it names. */
bool chat_command_is_about_job(struct chat_command command);

/* Reports whether the code has curly quotes, which keyboards and chat programs substitute for
 * straight ones. */
bool code_has_curly_quotes(const char *code);
