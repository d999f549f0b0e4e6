#include "workers/isolation/run.h"

#include <sys/param.h>

#include "base/identifier.h"

#define TERMINAL_USUAL_ROWS 24
#define TERMINAL_USUAL_COLUMNS 80

const char *run_temporary_path(const char *parent, struct arena *arena)
{
    char suffix[16];

    identifier_random(suffix, sizeof(suffix));
    return arena_format(arena, "%s/sandgate-job-%s", parent, suffix);
}

void run_command(struct run *run, enum run_command command)
{
    if (run->control != NULL)
        run->control(run, command);
    if (run->companion != NULL && command >= RUN_PAUSE)
        run_command(run->companion, command);
}

void run_signal(struct run *run, int signal)
{
    run->signal = signal;
    run_command(run, RUN_SIGNAL);
}

void run_resize(struct run *run, const PbTerminal *size)
{
    run->rows = size->rows != 0 ? MIN(size->rows, UINT16_MAX) : TERMINAL_USUAL_ROWS;
    run->columns = size->columns != 0 ? MIN(size->columns, UINT16_MAX) : TERMINAL_USUAL_COLUMNS;
    run_command(run, RUN_RESIZE);
}
