#include "authz/needs.h"

#include "authz/guard.h"
#include "authz/policy/policy.h"
#include "authz/providers/roles.h"
#include "base/text.h"
#include "proto/language.h"
#include "proto/result.h"

static char *tool_of(const PbJob *job, const struct language *language)
{
    if (language != NULL)
        return language->inline_mode != NULL ? TOOL_INLINE : TOOL_CODE;
    return job->n_argv > 0 ? TOOL_EXEC : TOOL_SHELL;
}

bool job_has_program(const PbJob *job)
{
    return job->n_argv > 0 || !text_is_empty(job->shell) || !text_is_empty(job->language);
}

PbNeeds *needs_of(const PbJob *job, struct arena *arena)
{
    const struct language *language = language_of(job);
    PbNeeds *needs = pb_needs_new(arena);

    if (job_has_program(job))
        ARENA_APPEND(arena, needs->tools, needs->n_tools, tool_of(job, language));
    if (job->n_files > 0)
        ARENA_APPEND(arena, needs->tools, needs->n_tools, TOOL_WRITE_FILE);
    if (job->n_fetch > 0)
        ARENA_APPEND(arena, needs->tools, needs->n_tools, TOOL_READ_FILE);

    /* A name that is shortened ends in dots past the length of any alias, and so matches none. */
    if (job->n_argv > 0)
        needs->program = text_shorten(arena, job->argv[0], 2 * NAME_SIZE);
    else if (language != NULL)
        needs->program = (char *)language->interpreter;

    needs->profile = text_is_empty(job->profile) ? PROFILE_DEFAULT : job->profile;
    needs->limits = job->limits;
    needs->has_no_program = !job_has_program(job);
    needs->is_read_only = needs->has_no_program && job->n_files == 0;
    needs->is_background = job->background;
    needs->has_streamed_input =
        job->stdin_open || job->tty != NULL || files_chunked_bytes(job->files, job->n_files) > 0;
    needs->has_shortcuts = job->n_runtimes + job->n_allow_hosts > 0;
    return needs;
}
