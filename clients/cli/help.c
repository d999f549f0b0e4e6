#include "clients/cli/help.h"

#include "base/text.h"
#include "clients/cli/commands.h"

void help_list(const char *prefix, FILE *output)
{
    if (text_is_empty(prefix))
        fputs("Sandgate runs untrusted code in Linux sandboxes, behind one authorization gate.\n\n"
              "Try: sandgate run -- python3 -c 'print(6*7)'\n\n",
              output);

    fputs("Commands:\n", output);
    for (const struct command *const *command = command_table; *command != NULL; command++)
        if (text_starts_with((*command)->name, prefix))
            fprintf(output, "  %-20s%s\n", (*command)->name, (*command)->summary);
    fputs("\n'sandgate COMMAND --help' explains one. 'sandgate --version' prints the version.\n",
          output);
}

static void usage_describe(const struct command *command, FILE *output)
{
    AUTO_ARENA struct arena *arena = arena_new();
    char *forms = arena_string(arena, command->usage != NULL ? command->usage : "");
    const char *lead = "Usage:";
    const char *form;

    while ((form = strsep(&forms, "\n")) != NULL) {
        fprintf(output, "%6s sandgate %s [OPTION...]%s%s\n", lead, command->name,
                text_is_empty(form) ? "" : " ", form);
        lead = "";
    }
}

void help_describe(const struct command *command, FILE *output)
{
    const struct option json_options[] = {{"json", .help = command->json_help}, {0}};

    usage_describe(command, output);
    fprintf(output, "\n%s", command->details);

    if (command->options[0] != NULL || command->json_help != NULL)
        fputs("\nOptions:\n", output);
    for (size_t i = 0; i < COMMAND_TABLES_MAX && command->options[i] != NULL; i++)
        options_describe(command->options[i], output);
    if (command->json_help != NULL)
        options_describe(json_options, output);

    fputs("\nEvery command takes:\n", output);
    options_describe(location_options, output);
}
