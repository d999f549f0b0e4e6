/* These commands manage the programs that are approved on this host. */
#include "authz/host/executables.h"
#include "authz/config/load.h"
#include "authz/host/record_file.h"
#include "authz/policy/policy.h"
#include "authz/policy/rights.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "clients/command/command.h"
#include "clients/command/table.h"

struct approve_settings {
    char *path;
    char *runtime_root;
    bool is_shell;
};

static struct record_file record_file_of(struct invocation *invocation)
{
    return (struct record_file){&executables_type,
                                locations_state(&invocation->locations, invocation->arena)};
}

static void executables_print(struct invocation *invocation, void *const *records, size_t count)
{
    struct table table = {.arena = invocation->arena, .keeps_long_cells = true};

    table_add(&table, "ALIAS", "CLASS", "PATH", "LEADS TO", "RUNTIME ROOT", "SHA-256");
    for (size_t i = 0; i < count; i++) {
        const PbExecutable *record = records[i];

        if (invocation->json)
            json_print(record);
        table_add(&table, record->alias, record->classification, record->logical, record->canonical,
                  record->runtime_root, record->sha256);
    }
    if (!invocation->json)
        table_print(&table);
}

/* Finds each distinct program with that name on PATH, by the first path that leads to it. Relative
 * folders are skipped. */
static int candidates_find(struct invocation *invocation, const char *alias, PbExecutables *found)
{
    struct arena *arena = invocation->arena;
    char *folders = arena_string(arena, text_or_empty(getenv("PATH")));
    struct string_list seen = {0};
    const char *folder;
    struct error error;

    while ((folder = strsep(&folders, ":")) != NULL) {
        PbExecutable *candidate = NULL;

        if (folder[0] != '/' ||
            executable_examine(alias, path_absolute(alias, folder, arena), false, "", arena,
                               &candidate, &error) < 0 ||
            string_list_has(&seen, candidate->canonical))
            continue;
        string_list_add(&seen, arena, "%s", candidate->canonical);
        ARENA_APPEND(arena, found->records, found->n_records, candidate);
    }
    if (found->n_records == 0)
        return invocation_refuse(invocation,
                                 arena_format(arena, "There is no program '%s' on PATH", alias),
                                 "Install it, or approve it with --path");
    return 0;
}

static int resolve_run(struct invocation *invocation)
{
    const char *alias = invocation->operands.items[0];
    PbExecutables *found = pb_executables_new(invocation->arena);

    if (alias_check(alias, alias, &invocation->error) < 0 ||
        candidates_find(invocation, alias, found) < 0)
        return -EINVAL;
    executables_print(invocation, (void *const *)found->records, found->n_records);
    return EXIT_SUCCESS;
}

const struct command executable_resolve_command = {
    .name = "executable resolve",
    .summary = "list the programs on PATH that an alias could mean",
    .usage = "ALIAS",
    .details = "Lists each distinct program of that name on your PATH. It changes nothing.\n",
    .operands_min = 1,
    .operands_max = 1,
    .json_help = "print JSON Lines",
    .run = resolve_run,
};

static int path_choose(struct invocation *invocation, const char *alias,
                       const PbExecutable *earlier, const char **ret_path)
{
    const char *named = ((const struct approve_settings *)invocation->settings)->path;
    struct arena *arena = invocation->arena;
    PbExecutables *found = pb_executables_new(arena);
    struct string_list paths = {0};

    if (named != NULL || (earlier != NULL && access(earlier->logical, X_OK) == 0)) {
        *ret_path = named != NULL ? path_absolute(named, NULL, arena) : earlier->logical;
        return 0;
    }
    if (candidates_find(invocation, alias, found) < 0)
        return -EINVAL;
    for (size_t i = 0; i < found->n_records; i++)
        string_list_add(&paths, arena, "%s", found->records[i]->logical);
    if (paths.count != 1)
        return invocation_refuse(
            invocation, arena_format(arena, "PATH has several programs named '%s'", alias),
            arena_format(arena, "Choose with --path: %s", string_list_join(&paths, ", ", arena)));
    *ret_path = paths.items[0];
    return 0;
}

/* Checks that no profile's writable folders contain the program, including folders that do not
 * exist yet. */
static int place_check(struct invocation *invocation, const PbExecutable *executable)
{
    struct arena *arena = invocation->arena;
    struct protected_paths protected_paths = protected_paths_of(&invocation->locations, arena);
    AUTO(policy_free) struct policy *policy = NULL;
    struct roots writable = {arena};
    struct roots own = {arena};

    if (policy_load(protected_paths.config_path, &policy, &invocation->error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < policy->config->n_profiles; i++) {
        PbConfirmation *list = rights_paths(policy->config->profiles[i]->value, arena);
        const char *base = path_folder(protected_paths.config_path, arena);

        for (size_t j = 0; j < list->n_paths; j++)
            list->paths[j]->canonical = path_canonical_or_planned(
                path_absolute(list->paths[j]->logical, base, arena), arena);
        roots_add_confirmed(&writable, list);
    }
    if (executable_check_place(executable, &writable, &invocation->error) < 0)
        return -EINVAL;
    executable_add_roots(executable, &own);
    return roots_check(&own, &protected_paths, &invocation->error);
}

static const char *runtime_root_choose(struct invocation *invocation, const PbExecutable *earlier,
                                       const char *path)
{
    const struct approve_settings *settings = invocation->settings;
    struct arena *arena = invocation->arena;
    const char *above = path_folder(path_folder(path, arena), arena);

    if (settings->runtime_root != NULL)
        return path_absolute(settings->runtime_root, NULL, arena);
    if (settings->path == NULL && earlier != NULL && text_equal(earlier->logical, path))
        return earlier->runtime_root;
    if (access(path_join(above, "pyvenv.cfg", arena), F_OK) == 0)
        log_line("Jobs will see its virtual environment only if you add --runtime-root %s", above);
    return "";
}

static int approve_run(struct invocation *invocation)
{
    const struct approve_settings *settings = invocation->settings;
    const char *alias = invocation->operands.items[0];
    AUTO_RECORD_FILE struct record_file record_file = record_file_of(invocation);
    struct error *error = &invocation->error;
    PbExecutable *executable = NULL;
    const char *path = NULL;

    if (alias_check(alias, alias, error) < 0 || record_file_refresh(&record_file, error) < 0)
        return -EINVAL;

    const PbExecutable *earlier = record_file_find(&record_file, alias);
    if (path_choose(invocation, alias, earlier, &path) < 0 ||
        executable_examine(alias, path, settings->is_shell,
                           runtime_root_choose(invocation, earlier, path), invocation->arena,
                           &executable, error) < 0 ||
        place_check(invocation, executable) < 0 ||
        record_file_change(&record_file, (void *[]){executable}, 1, NULL, error) < 0)
        return -EINVAL;
    executables_print(invocation, (void *[]){executable}, 1);
    return EXIT_SUCCESS;
}

static const struct option approve_options[] = {
    {"path", 0, OPTION_TEXT, offsetof(struct approve_settings, path), "PATH",
     "the program (the one approved before, or the only one on PATH)"},
    {"shell", 0, OPTION_FLAG, offsetof(struct approve_settings, is_shell), NULL,
     "it is for a profile's 'shells': sh, dash or bash"},
    {"runtime-root", 0, OPTION_TEXT, offsetof(struct approve_settings, runtime_root), "DIR",
     "a folder that it needs, shown read-only"},
    {0},
};

const struct command executable_approve_command = {
    .name = "executable approve",
    .summary = "pin the program that an alias means on this host",
    .usage = "ALIAS",
    .details = "Pins the program's path, where that leads, and its SHA-256. Jobs of profiles that "
               "list the\n"
               "alias are refused whenever any of those has changed. Run it on each worker's host, "
               "as the\n"
               "worker's user and with its state folder.\n",
    .options = {approve_options},
    .settings_size = sizeof(struct approve_settings),
    .operands_min = 1,
    .operands_max = 1,
    .json_help = "print JSON",
    .run = approve_run,
};

static int revoke_run(struct invocation *invocation)
{
    const char *alias = invocation->operands.items[0];
    AUTO_RECORD_FILE struct record_file record_file = record_file_of(invocation);

    if (record_file_refresh(&record_file, &invocation->error) < 0)
        return -EINVAL;
    if (record_file_find(&record_file, alias) == NULL)
        return error_set(&invocation->error, ERROR_INVALID_VALUE, alias, "is not an approved alias",
                         "'sandgate executable list' shows those that are");
    return record_file_change(&record_file, NULL, 0, alias, &invocation->error);
}

const struct command executable_revoke_command = {
    .name = "executable revoke",
    .summary = "take back a program's approval",
    .usage = "ALIAS",
    .details = "From now on, no job of a profile that lists the alias starts on this host.\n",
    .operands_min = 1,
    .operands_max = 1,
    .run = revoke_run,
};

static int list_run(struct invocation *invocation)
{
    AUTO_RECORD_FILE struct record_file record_file = record_file_of(invocation);

    if (record_file_refresh(&record_file, &invocation->error) < 0)
        return -EINVAL;
    executables_print(invocation, record_file.records, record_file.count);
    return EXIT_SUCCESS;
}

const struct command executable_list_command = {
    .name = "executable list",
    .summary = "list the approved programs",
    .details = "Lists the programs that are approved on this host, as they were when they were "
               "approved.\n",
    .json_help = "print JSON Lines",
    .run = list_run,
};
