#include "clients/cli/commands.h"

#define X(name) &(name),
const struct command *const command_table[] = {COMMAND_LIST(X) NULL};
#undef X
