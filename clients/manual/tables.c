/* This program prints the command tables as JSON, from which the build makes the manual pages and
 * shell completion. */
#include <jansson.h>

#include "base/text.h"
#include "clients/cli/commands.h"

static json_t *options_append(json_t *list, const struct option *options)
{
    for (const struct option *option = options; option->name != NULL; option++) {
        const char letter[] = {option->letter, '\0'};

        json_array_append_new(list, json_pack("{ss ss ss ss}", "name", option->name, "letter",
                                              letter, "value", text_or_empty(option->value_name),
                                              "help", text_or_empty(option->help)));
    }
    return list;
}

static json_t *command_describe(const struct command *command)
{
    const struct option json_options[] = {{"json", .help = command->json_help}, {0}};
    json_t *options = json_array();

    for (size_t i = 0; i < COMMAND_TABLES_MAX && command->options[i] != NULL; i++)
        options_append(options, command->options[i]);
    if (command->json_help != NULL)
        options_append(options, json_options);
    return json_pack("{ss ss ss ss so}", "name", command->name, "summary", command->summary,
                     "usage", text_or_empty(command->usage), "details", command->details, "options",
                     options);
}

int main(void)
{
    json_t *commands = json_array();

    for (const struct command *const *command = command_table; *command != NULL; command++)
        if (json_array_append_new(commands, command_describe(*command)) < 0)
            return EXIT_FAILURE;

    json_t *tables = json_pack("{ss so so}", "version", SANDGATE_VERSION, "commands", commands,
                               "common", options_append(json_array(), location_options));
    int status = json_dumpf(tables, stdout, 0);
    json_decref(tables);
    return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
