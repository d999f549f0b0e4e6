/* This is the sandgate program. It finds the command, parses its options and runs it. */
#include "base/log.h"
#include "base/program.h"
#include "base/text.h"
#include "base/translation.h"
#include "clients/cli/commands.h"
#include "clients/cli/help.h"

struct questions {
    bool help;
    bool version;
};

static const struct option question_options[] = {
    {"help", 'h', OPTION_FLAG, offsetof(struct questions, help)},
    {"version", 0, OPTION_FLAG, offsetof(struct questions, version)},
    {0},
};

static const struct option json_options[] = {
    {"json", 0, OPTION_FLAG, offsetof(struct invocation, json)},
    {0},
};

static const struct command *command_named(const char *name)
{
    const struct command *const *command = command_table;

    while (*command != NULL && !text_equal((*command)->name, name))
        command++;
    return *command;
}

/* Reports whether a word, such as "token", names a group of commands and needs a second word. */
static bool word_is_group(const char *word, struct arena *arena)
{
    const char *prefix = arena_format(arena, "%s ", word);

    for (const struct command *const *command = command_table; *command != NULL; command++)
        if (text_starts_with((*command)->name, prefix))
            return true;
    return false;
}

static int unknown_refuse(struct invocation *invocation, const char *name)
{
    struct nearest nearest = {.wanted = name};

    for (const struct command *const *command = command_table; *command != NULL; command++)
        nearest_offer(&nearest, (*command)->name);
    return error_set(&invocation->error, ERROR_USAGE, name,
                     arena_format(invocation->arena, "There is no command '%s'", name),
                     arena_format(invocation->arena,
                                  "The nearest is '%s'; 'sandgate --help' lists them all",
                                  nearest.best));
}

static int operands_check(struct invocation *invocation)
{
    const struct command *command = invocation->command;
    const struct string_list *operands = &invocation->operands;
    struct arena *arena = invocation->arena;
    const char *cure = arena_format(arena, "See 'sandgate %s --help'", command->name);

    if (operands->count < command->operands_min)
        return invocation_refuse(
            invocation, arena_format(arena, "'%s' needs %s", command->name, command->usage), cure);
    if (operands->count > command->operands_max)
        return invocation_refuse(
            invocation,
            arena_format(arena, "'%s' was not expected", operands->items[command->operands_max]),
            cure);
    return 0;
}

static int command_run(struct invocation *invocation, struct questions *questions, char **argv)
{
    const struct command *command = invocation->command;
    struct option_group groups[COMMAND_TABLES_MAX + 4] = {
        {location_options, &invocation->locations},
        {question_options, questions},
    };
    size_t count = 2;

    invocation->arguments = argv;
    invocation->settings = arena_take(invocation->arena, command->settings_size + 1);
    if (command->json_help != NULL)
        groups[count++] = (struct option_group){json_options, invocation};
    for (size_t i = 0; i < COMMAND_TABLES_MAX && command->options[i] != NULL; i++)
        groups[count++] = (struct option_group){command->options[i], invocation->settings};

    if (options_parse(groups, argv, command->stops_at_operand, invocation->arena,
                      &invocation->operands, &invocation->error) < 0)
        return -EINVAL;
    if (questions->help) {
        help_describe(command, stdout);
        return EXIT_SUCCESS;
    }
    return operands_check(invocation) < 0 ? -EINVAL : command->run(invocation);
}

static int commands_list(const char *prefix, bool was_asked)
{
    help_list(prefix, was_asked ? stdout : stderr);
    return was_asked ? EXIT_SUCCESS : EXIT_SANDGATE;
}

/* Finds and runs a command. `argv` starts at the command's name. */
static int command_dispatch(struct invocation *invocation, struct questions *questions, char **argv)
{
    if (text_equal(argv[0], "help")) {
        questions->help = true;
        argv++;
    }
    if (argv[0] == NULL)
        return commands_list("", questions->help);

    const char *name = *argv++;
    if (word_is_group(name, invocation->arena)) {
        if (argv[0] == NULL || argv[0][0] == '-')
            return commands_list(name, questions->help || text_equal(argv[0], "--help") ||
                                           text_equal(argv[0], "-h"));
        name = arena_format(invocation->arena, "%s %s", name, *argv++);
    }
    invocation->command = command_named(name);
    if (invocation->command == NULL)
        return unknown_refuse(invocation, name);
    return command_run(invocation, questions, argv);
}

static int program_run(struct invocation *invocation, int argc, char **argv)
{
    struct questions questions = {0};
    const struct option_group leading[] = {
        {location_options, &invocation->locations},
        {question_options, &questions},
        {0},
    };
    struct string_list rest;

    if (options_parse(leading, argv + 1, true, invocation->arena, &rest, &invocation->error) < 0)
        return -EINVAL;
    if (questions.version) {
        puts("sandgate " SANDGATE_VERSION);
        return EXIT_SUCCESS;
    }
    if (rest.count == 0)
        return commands_list("", questions.help);
    return command_dispatch(invocation, &questions, argv + argc - rest.count);
}

/* Flushes standard output. A closed pipe is not an error, because a reader such as `head` has read
 * all that it wanted. */
static int output_settle(struct error *error)
{
    if ((fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE)
        return 0;
    return error_set_file(error, "write", "standard output", -errno);
}

int main(int argc, char **argv)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct invocation invocation = {.arena = arena};

    program_init();
    translation_prepare();
    int status = program_run(&invocation, argc, argv);
    if (status >= 0 && output_settle(&invocation.error) < 0)
        status = -EIO;

    connection_free(invocation.connection);
    if (status >= 0)
        return status;

    error_log(&invocation.error);
    return error_exit_code(&invocation.error);
}
