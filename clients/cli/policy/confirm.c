/* These commands show where a profile's paths lead on this host, and confirm them. */
#include <ftw.h>
#include <sys/statvfs.h>

#include "authz/host/confirmations.h"
#include "authz/host/roots.h"
#include "authz/policy/rights.h"
#include "base/log.h"
#include "base/text.h"
#include "clients/cli/policy/offline.h"
#include "clients/command/table.h"

struct confirm_settings {
    char *profile;
};

struct survey {
    struct invocation *invocation;
    struct protected_paths protected_paths;
    struct record_file record_file;
    void **confirmations;
    size_t count;
};

static void survey_done(struct survey *survey)
{
    record_file_done(&survey->record_file);
}
#define AUTO_SURVEY __attribute__((cleanup(survey_done)))

static int set_id_report(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    if (kind != FTW_F || (facts->st_mode & (S_ISUID | S_ISGID)) == 0)
        return 0;

    log_line("Warning: jobs could change the set-id file %s, and it would stay set-id. Clear the "
             "bit, or mount its disk with nosuid.",
             path);
    return 1;
}

/* Looks for setuid and setgid files in writable roots. The kernel does not clear those bits when a
 * file is written through a shared mapping. */
static void set_id_files_seek(const struct roots *roots)
{
    struct statvfs system;

    for (size_t i = 0; i < roots->count; i++)
        if ((roots->items[i].rights & RIGHT_WRITE) && statvfs(roots->items[i].path, &system) == 0 &&
            !(system.f_flag & ST_NOSUID))
            nftw(roots->items[i].path, set_id_report, 16, FTW_PHYS);
}

static int profile_survey(struct survey *survey, const struct profile *profile)
{
    struct arena *arena = survey->invocation->arena;
    struct error *error = &survey->invocation->error;
    struct roots roots = {arena};
    PbConfirmation *resolved = NULL;

    if (confirmation_resolve(profile->name, profile->given, profile->packed,
                             survey->protected_paths.config_path, arena, &resolved, error) < 0)
        return -EINVAL;
    roots_add_confirmed(&roots, resolved);
    if (roots_check(&roots, &survey->protected_paths, error) < 0)
        return -EINVAL;
    set_id_files_seek(&roots);
    if (resolved->n_paths > 0)
        ARENA_APPEND(arena, survey->confirmations, survey->count, message_copy(arena, resolved));
    return 0;
}

static int survey_take(struct survey *survey)
{
    struct invocation *invocation = survey->invocation;
    const char *wanted = ((const struct confirm_settings *)invocation->settings)->profile;
    AUTO(policy_free) struct policy *policy = NULL;

    survey->protected_paths = protected_paths_of(&invocation->locations, invocation->arena);
    survey->record_file = (struct record_file){
        &confirmations_type, locations_state(&invocation->locations, invocation->arena)};
    if (offline_policy_load(invocation, &policy) < 0 ||
        record_file_refresh(&survey->record_file, &invocation->error) < 0)
        return -EINVAL;
    if (wanted != NULL && index_find(&policy->profiles, wanted) == NULL)
        return error_set(&invocation->error, ERROR_PROFILE_UNKNOWN, wanted);

    for (size_t i = 0; i < policy->config->n_profiles; i++) {
        const char *name = policy->config->profiles[i]->key;

        if ((wanted == NULL || text_equal(wanted, name)) &&
            profile_survey(survey, index_find(&policy->profiles, name)) < 0)
            return -EINVAL;
    }
    if (survey->count == 0)
        log_line("There are no host paths, so there is nothing to confirm.");
    return 0;
}

static const char *connection_state_of(const struct record_file *record_file,
                                       const PbConfirmation *confirmation)
{
    struct error error;

    if (confirmation_check(record_file, confirmation, &error) == 0)
        return "confirmed";
    return error_is(&error, ERROR_RESOLUTION_CHANGED) ? "changed" : "unconfirmed";
}

static void survey_print(const struct survey *survey)
{
    struct table table = {.arena = survey->invocation->arena, .keeps_long_cells = true};

    table_add(&table, "PROFILE", "STATUS", "ACCESS", "PATH", "LEADS TO");
    for (size_t i = 0; i < survey->count; i++) {
        const PbConfirmation *confirmation = survey->confirmations[i];

        if (survey->invocation->json)
            json_print(confirmation);
        for (size_t j = 0; j < confirmation->n_paths; j++)
            table_add(&table, confirmation->profile,
                      connection_state_of(&survey->record_file, confirmation),
                      confirmation->paths[j]->access, confirmation->paths[j]->logical,
                      confirmation->paths[j]->canonical);
    }
    if (!survey->invocation->json && survey->count > 0)
        table_print(&table);
}

static int resolve_run(struct invocation *invocation)
{
    AUTO_SURVEY struct survey survey = {invocation};

    if (survey_take(&survey) < 0)
        return -EINVAL;
    survey_print(&survey);
    return EXIT_SUCCESS;
}

static int confirm_run(struct invocation *invocation)
{
    AUTO_SURVEY struct survey survey = {invocation};
    struct error *error = &invocation->error;

    if (survey_take(&survey) < 0 ||
        (survey.count > 0 && record_file_change(&survey.record_file, survey.confirmations,
                                                survey.count, NULL, error) < 0) ||
        record_file_refresh(&survey.record_file, error) < 0)
        return -EINVAL;
    survey_print(&survey);
    return EXIT_SUCCESS;
}

static const struct option confirm_options[] = {
    {"profile", 0, OPTION_TEXT, offsetof(struct confirm_settings, profile), "NAME",
     "only this profile"},
    {0},
};

const struct command policy_resolve_command = {
    .name = "policy resolve",
    .summary = "show where the profiles' paths lead on this host",
    .details =
        "Shows each workspace, mount and secret: its path as written, where that leads on this\n"
        "host, its access, and whether it has been confirmed so. It changes nothing.\n",
    .options = {confirm_options},
    .settings_size = sizeof(struct confirm_settings),
    .json_help = "print JSON Lines, with each profile's fingerprint",
    .run = resolve_run,
};

const struct command policy_confirm_command = {
    .name = "policy confirm",
    .summary = "let jobs on this host use those paths",
    .details =
        "Agrees to what 'policy resolve' shows. Run it on each worker's host, as the worker's "
        "user\n"
        "and with its state folder; and again when a profile changes or a path leads elsewhere.\n",
    .options = {confirm_options},
    .settings_size = sizeof(struct confirm_settings),
    .json_help = "print JSON Lines, with each profile's fingerprint",
    .run = confirm_run,
};
