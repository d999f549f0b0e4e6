/* command.h: Describes one command of the sandgate program as data, from which its parsing and its
 * help are made. */
#pragma once
#include <stdint.h>

#include "clients/core/connection.h"
#include "proto/options/options.h"

#define OPERANDS_ANY SIZE_MAX
#define COMMAND_TABLES_MAX 3

/* For a line of progress on a terminal. */
#define LINE_ERASE "\r\033[K"

/* What a command is run with. */
struct invocation {
    const struct command *command;
    struct arena *arena;
    struct locations locations;
    char **arguments; /* All that follow the command's name. */
    struct string_list operands;
    void *settings; /* Zeroed, then filled from the command's options. */
    bool json;
    struct connection *connection; /* Once it has connected. */
    struct error error;
};

struct command {
    const char *name;    /* One word, or two: "token create". */
    const char *summary; /* One line for the list of commands. */
    const char *usage;   /* What follows the name; one line for each form. */
    const char *details; /* Ends with a newline. */
    const struct option *options[COMMAND_TABLES_MAX];
    size_t settings_size;
    size_t operands_min;
    size_t operands_max;
    const char *json_help; /* What --json does; NULL if the command does not take it. */
    bool stops_at_operand; /* What follows its first operand belongs to a program. */
    bool may_start_broker;
    /* Returns the exit code, or a negative errno with the invocation's error filled. */
    int (*run)(struct invocation *invocation);
};

/* Connects, unless that has been done. */
int invocation_connect(struct invocation *invocation);

/* Connects, makes one call and waits. The response lives in `arena`. */
int invocation_call(struct invocation *invocation, enum call_id id, const void *request,
                    struct arena *arena, void *ret_response);

/* Reports bad usage, and returns a negative errno. Neither text ends with a full stop. */
static inline int invocation_refuse(struct invocation *invocation, const char *problem,
                                    const char *cure)
{
    return error_set(&invocation->error, ERROR_USAGE, invocation->command->name, problem, cure);
}

/* Prints a message as one line of JSON on standard output. */
void json_print(const void *message);
