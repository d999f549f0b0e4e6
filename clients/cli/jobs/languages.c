/* This command lists the languages. It checks each one on a worker with an ordinary job. */
#include "base/path.h"
#include "base/text.h"
#include "clients/command/command.h"
#include "clients/command/table.h"
#include "clients/core/connection.h"
#include "proto/codec/json.h"
#include "proto/model/language.h"
#include "proto/options/options.h"

struct language_settings {
    char *profile;
    char *image;
    struct string_list runtimes;
};

struct finding {
    const char *path;
    const char *version;
    PbError *error;
};

static int language_probe(struct invocation *invocation, const PbLanguage *language,
                          struct finding *ret_finding)
{
    const struct language_settings *settings = invocation->settings;
    struct arena *arena = invocation->arena;
    PbJob *job = pb_job_new(arena);
    PbResult *result = NULL;

    job->language = language->name;
    job->probe = true;
    job->profile = text_or_empty(settings->profile);
    job->image = language_inline_mode(language->name) == NULL ? text_or_empty(settings->image) : "";
    job->idempotency_key = connection_random_key(arena);
    for (size_t i = 0; i < settings->runtimes.count; i++)
        ARENA_APPEND(arena, job->runtimes, job->n_runtimes,
                     path_absolute(settings->runtimes.items[i], NULL, arena));

    *ret_finding = (struct finding){"", ""};
    if (invocation_call(invocation, CALL_RUN, job, arena, &result) < 0) {
        ret_finding->error =
            error_message_translate(error_to_message(&invocation->error, arena), arena);
        return error_is_denial(&invocation->error) ? 0 : -EREMOTEIO;
    }

    char *rest = result->stdout;
    ret_finding->error = error_message_translate(result->error, arena);
    ret_finding->path = strsep(&rest, "\n");
    ret_finding->version = text_or_empty(strsep(&rest, "\n"));
    return 0;
}

static void finding_print(const PbLanguage *language, const struct finding *finding)
{
    AUTO_JSON json_t *tree = json_from_message(language);

    json_object_set_new(tree, "path", json_string(finding->path));
    json_object_set_new(tree, "version_text", json_string(finding->version));
    if (finding->error != NULL)
        json_object_set_new(tree, "error", json_from_message(finding->error));
    json_dumpf(tree, stdout, 0);
    putchar('\n');
}

static int languages_run(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    struct table table = {.arena = arena, .keeps_long_cells = true};
    PbListLanguagesResponse *response = NULL;
    struct finding finding;

    if (invocation_call(invocation, CALL_LIST_LANGUAGES, pb_list_languages_request_new(arena),
                        arena, &response) < 0)
        return -EREMOTEIO;

    table_add(&table, "LANGUAGE", "ALIASES", "PATH", "VERSION");
    for (size_t i = 0; i < response->n_languages; i++) {
        const PbLanguage *language = response->languages[i];

        if (language_probe(invocation, language, &finding) < 0)
            return -EREMOTEIO;
        if (invocation->json)
            finding_print(language, &finding);
        table_add(&table, language->name,
                  string_list_join(&(struct string_list){language->aliases, language->n_aliases},
                                   " ", arena),
                  finding.path,
                  finding.error != NULL ? finding.error->resolution : finding.version);
    }
    if (!invocation->json)
        table_print(&table);
    return EXIT_SUCCESS;
}

static const struct option language_options[] = {
    {"profile", 0, OPTION_TEXT, offsetof(struct language_settings, profile), "NAME",
     "as jobs under this profile find them"},
    {"image", 0, OPTION_TEXT, offsetof(struct language_settings, image), "NAME",
     "as jobs on this image find them"},
    {"runtime", 0, OPTION_LIST, offsetof(struct language_settings, runtimes), "DIR",
     "as jobs with this runtime find them"},
    {0},
};

const struct command languages_command = {
    .name = "languages",
    .summary = "list the languages, with their paths and versions",
    .details =
        "Lists what --lang takes. For each, a job finds its program on a worker and asks for the\n"
        "version. If no broker is running, one is started for this command alone.\n",
    .options = {language_options},
    .settings_size = sizeof(struct language_settings),
    .json_help = "print JSON Lines, with each language's commands",
    .may_start_broker = true,
    .run = languages_run,
};
