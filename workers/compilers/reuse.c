#include "workers/compilers/reuse.h"

#include "base/text.h"
#include "proto/model/result.h"
#include "workers/plan/stamp.h"

/* Host folders, the network and secrets can change while the request stays the same. An image
 * cannot, and it is the only root that a layout then has. */
static bool profile_is_constant(const struct resolved_profile *resolved)
{
    size_t root_count = resolved->layout != NULL ? resolved->layout->n_roots : 0;

    return root_count == (resolved->image != NULL) && resolved->network == NULL &&
           resolved->secrets.count == 0;
}

static bool plan_has_word(const PbPlan *plan, const char *word)
{
    bool is_found = false;

    for (size_t i = 0; i < plan->n_files; i++)
        is_found |= bytes_contain(
            bytes_or_text(plan->files[i]->content_bytes, plan->files[i]->content), word);
    for (size_t i = 0; i < plan->n_argv; i++)
        is_found |= strstr(plan->argv[i], word) != NULL;
    for (size_t i = 0; i < plan->n_environment; i++)
        is_found |= strstr(plan->environment[i], word) != NULL;
    return is_found;
}

/* The worker does not see the contents of chunked files before the compiler does. */
static bool plan_is_constant(const PbPlan *plan, const PbLanguage *language)
{
    for (size_t i = 0; i < language->n_reuse_unless; i++)
        if (plan_has_word(plan, language->reuse_unless[i]))
            return false;
    return files_chunked_bytes(plan->files, plan->n_files) == 0;
}

/* The plan is all that the sandbox is told: the command, the variables and the files. */
char *reuse_name(const PbJob *job, const struct plan_setting *setting, struct arena *arena)
{
    const PbLocalImage *image = setting->resolved.image;
    char digest[DIGEST_TEXT_SIZE];
    PbPlan *plan = NULL;
    struct error unused;

    if (!setting->language->reuse || !profile_is_constant(&setting->resolved) ||
        plan_make(arena, job, setting, &plan, &unused) < 0 ||
        !plan_is_constant(plan, setting->language))
        return NULL;

    const char *plan_digest = arena_string(arena, digest_of(message_pack(arena, plan), digest));
    return arena_format(arena, "compilation %s %s %s %s", plan_digest,
                        digest_of(message_pack(arena, setting->limits), digest),
                        stamp_of_toolchain(plan->argv[0]).digest,
                        image != NULL ? image->digest : "");
}

bool compiler_has_exited(const PbResult *result)
{
    return result->error == NULL && result->ending_case == PB_RESULT_ENDING_EXIT_CODE &&
           (text_equal(result->verdict, VERDICT_OK) || text_equal(result->verdict, VERDICT_FAILED));
}
