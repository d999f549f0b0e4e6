#include "clients/mcp/outcome.h"

#include "base/string_list.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/mcp/request.h"
#include "proto/model/result.h"

static const struct limit {
    const char *verdict;
    const char *name;
} limits[] = {
    {VERDICT_CPU_LIMIT, "processor time"},
    {VERDICT_MEMORY_LIMIT, "memory"},
    {VERDICT_TASK_LIMIT, "processes and threads"},
    {VERDICT_DISK_LIMIT, "disk space"},
    {VERDICT_OUTPUT_LIMIT, "output"},
};

static char *ending_describe(const PbResult *result, struct arena *arena)
{
    char duration[UNITS_TEXT_SIZE];

    if (text_equal(result->verdict, VERDICT_COMPILE_ERROR))
        return "The code did not compile.";
    if (text_equal(result->verdict, VERDICT_CANCELLED))
        return "The job was cancelled.";
    if (text_equal(result->verdict, VERDICT_WALL_LIMIT) && result->limits != NULL)
        return arena_format(arena, "The job was ended at its time limit of %s.",
                            units_format_duration(result->limits->wall_ms, duration));
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (text_equal(result->verdict, limits[i].verdict))
            return arena_format(arena, "The job was ended at its limit on %s.", limits[i].name);

    if (result->ending_case == PB_RESULT_ENDING_EXIT_CODE)
        return arena_format(arena, "Exit code %d.", result->exit_code);
    if (result->ending_case == PB_RESULT_ENDING_SIGNAL)
        return arena_format(arena, "The job was ended by signal %d (%s).", result->signal,
                            strsignal(result->signal));
    return arena_format(arena, "The job ended with the verdict '%s'.", result->verdict);
}

static void error_add(struct string_list *lines, const PbError *message, struct arena *arena)
{
    struct error error;

    if (message == NULL)
        return;
    error_from_message(&error, message);
    string_list_add(lines, arena, "%s", mcp_error_text(&error, arena));
}

char *mcp_outcome_describe(const PbResult *result, struct arena *arena)
{
    const PbStage *compile = result->compile;
    struct string_list lines = {0};

    if (compile != NULL && text_equal(result->verdict, VERDICT_COMPILE_ERROR))
        string_list_add(&lines, arena, "%s%s%s", compile->stdout, compile->stderr,
                        compile->truncated ? "\n[The compiler said more than this.]" : "");
    for (size_t i = 0; i < result->n_network_denied; i++)
        error_add(&lines, result->network_denied[i]->error, arena);
    error_add(&lines, result->error, arena);
    string_list_add(&lines, arena, "[%s]", ending_describe(result, arena));
    return string_list_join(&lines, "\n", arena);
}
