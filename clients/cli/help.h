/* help.h: Makes the help texts from the table of commands. */
#pragma once
#include "clients/command/command.h"

/* Lists the commands whose names start with `prefix`. */
void help_list(const char *prefix, FILE *output);

void help_describe(const struct command *command, FILE *output);
