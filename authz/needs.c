#include "authz/needs.h"

#include "authz/policy/guard.h"
#include "authz/policy/languages.h"
#include "authz/policy/policy.h"
#include "authz/providers/roles.h"
#include "base/text.h"
#include "proto/model/job.h"
#include "proto/model/language.h"
#include "proto/model/result.h"

static char *tool_of(const PbJob *job, const PbLanguage *language)
{
    if (language != NULL)
        return language_inline_mode(language->name) != NULL ? TOOL_INLINE : TOOL_CODE;
    return job->n_argv > 0 || job->image_command ? TOOL_EXEC : TOOL_SHELL;
}

static void tool_add(PbNeeds *needs, char *tool, struct arena *arena)
{
    if (!string_list_has(&(struct string_list){needs->tools, needs->n_tools}, tool))
        ARENA_APPEND(arena, needs->tools, needs->n_tools, tool);
}

/* A judge is code like any other, and needs the same tools. */
static PbJudgeNeeds *judge_needs_of(const PbJudge *judge, const struct policy *policy,
                                    PbNeeds *needs, struct arena *arena)
{
    if (judge == NULL)
        return NULL;

    const PbLanguage *language = languages_find(policy, judge->language);
    PbJudgeNeeds *own = pb_judge_needs_new(arena);

    tool_add(needs, TOOL_CODE, arena);
    if (judge->n_files > 0)
        tool_add(needs, TOOL_WRITE_FILE, arena);
    own->language = judge->language;
    own->program = arena_string(arena, language_program(language));
    own->limits = judge->limits;
    return own;
}

char *needs_image_of(const PbJob *job, const struct policy *policy, struct arena *arena)
{
    const struct profile *profile =
        index_find(&policy->profiles, text_is_empty(job->profile) ? PROFILE_DEFAULT : job->profile);

    if (!text_is_empty(job->image) || profile == NULL ||
        language_inline_mode(job->language) != NULL)
        return job->image;
    return arena_string(arena, profile->given->image);
}

PbNeeds *needs_of(const PbJob *job, const struct policy *policy, struct arena *arena)
{
    const PbLanguage *language = languages_find(policy, job->language);
    PbNeeds *needs = pb_needs_new(arena);

    if (job_has_program(job))
        ARENA_APPEND(arena, needs->tools, needs->n_tools, tool_of(job, language));
    if (job->n_files > 0)
        ARENA_APPEND(arena, needs->tools, needs->n_tools, TOOL_WRITE_FILE);
    if (job_fetch_count(job) > 0)
        ARENA_APPEND(arena, needs->tools, needs->n_tools, TOOL_READ_FILE);

    /* A shortened name is longer than any alias and ends in dots, so it cannot match an approved
     * program. */
    if (job->n_argv > 0)
        needs->program = text_shorten(arena, job->argv[0], 2 * NAME_SIZE);
    else if (language != NULL)
        needs->program = arena_string(arena, language_program_for(language, job));
    if (language != NULL && language->n_compile > 0 && !job_is_cell(job))
        needs->compile_limits =
            job->compile_limits != NULL ? job->compile_limits : pb_limits_new(arena);

    needs->checker = judge_needs_of(job_judge(job, JUDGE_CHECKER, arena), policy, needs, arena);
    needs->interactor =
        judge_needs_of(job_judge(job, JUDGE_INTERACTOR, arena), policy, needs, arena);
    needs->profile = text_is_empty(job->profile) ? PROFILE_DEFAULT : job->profile;
    needs->image = needs_image_of(job, policy, arena);
    needs->limits = job->limits;
    needs->has_no_program = !job_has_program(job);
    needs->is_read_only = needs->has_no_program && job->n_files == 0;
    needs->is_background = job->background;
    needs->is_cell = job_is_cell(job);
    needs->has_streamed_input = job->stdin_open || job->tty != NULL || job_chunked_bytes(job) > 0 ||
                                job_blobs(job, arena).count > 0;
    needs->asks_for_gvisor = job_asks_for_gvisor(job);
    needs->has_shortcuts = job->n_runtimes + job->n_allow_hosts > 0;
    return needs;
}
