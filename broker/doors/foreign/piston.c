/* Piston's routes, which chat bots call. Each first lists the languages, through the gate, and so
 * reads nothing from a caller who may run nothing. */
#include "broker/doors/foreign/piston.h"

#include "base/text.h"
#include "broker/doors/foreign/versions.h"
#include "broker/doors/http/routes.h"

#define SLACK_MS 60000
#define HTTP_UNSUPPORTED_TYPE 415

struct visit {
    struct exchange *exchange;
    void (*advance)(struct visit *visit);
    const PbListLanguagesResponse *list;
    size_t position;

    /* For execute. */
    const char *asked_name;
    char *selector;
    const char *version;
};

static void refuse_with(struct exchange *exchange, int status, const char *words,
                        const struct error *error)
{
    json_t *reply = json_pack("{s:s}", "message", words);

    if (error != NULL)
        json_object_set_new(reply, "error",
                            json_from_message(error_to_message(error, exchange->arena)));
    exchange_reply_json(exchange, status, reply);
}

static void refuse(struct exchange *exchange, const struct error *error)
{
    refuse_with(exchange, exchange_note_error(exchange, error), error_words(error, exchange->arena),
                error);
}

static void on_listed(void *context, const void *response, const struct error *error)
{
    struct visit *visit = context;

    if (error != NULL) {
        refuse(visit->exchange, error);
        return;
    }
    visit->list = message_copy(visit->exchange->arena, response);
    visit->advance(visit);
}

static void visit_begin(struct exchange *exchange, void (*advance)(struct visit *visit))
{
    struct visit *visit = arena_take(exchange->arena, sizeof(*visit));

    *visit = (struct visit){exchange, advance};
    exchange_call(exchange, (struct origin){.answer = on_listed, .context = visit},
                  call_type_of(CALL_LIST_LANGUAGES)->name, bytes_of("", 0));
}

static json_t *runtimes_describe(const struct visit *visit)
{
    json_t *runtimes = json_array();

    for (size_t i = 0; i < visit->list->n_languages; i++) {
        const PbLanguage *language = visit->list->languages[i];
        const char *version = versions_find(visit->exchange, language->name);
        AUTO_JSON json_t *described = json_from_message(language);

        if (!text_is_empty(version))
            json_array_append_new(runtimes, json_pack("{s:s, s:s, s:O}", "language", language->name,
                                                      "version", version, "aliases",
                                                      json_object_get(described, "aliases")));
    }
    return runtimes;
}

static void runtimes_advance(struct visit *visit);

/* A language that this caller is denied is left out. */
static void on_runtime_probed(void *context, const struct error *error)
{
    struct visit *visit = context;

    if (error != NULL && !error_is_denial(error))
        refuse(visit->exchange, error);
    else
        runtimes_advance(visit);
}

static void runtimes_advance(struct visit *visit)
{
    while (visit->position < visit->list->n_languages) {
        const char *name = visit->list->languages[visit->position++]->name;

        if (versions_find(visit->exchange, name) == NULL) {
            versions_probe(visit->exchange, name, on_runtime_probed, visit);
            return;
        }
    }
    exchange_reply_json(visit->exchange, HTTP_OK, runtimes_describe(visit));
}

void piston_runtimes(struct exchange *exchange)
{
    visit_begin(exchange, runtimes_advance);
}

static const char *language_of(const struct visit *visit)
{
    return visit->position < visit->list->n_languages
               ? visit->list->languages[visit->position]->name
               : NULL;
}

static int job_make(void *context, struct arena *arena, PbJob *job, struct error *error)
{
    const struct visit *visit = context;
    struct members members = {.arena = arena, .error = error};
    int status = members_parse(&members, exchange_body(visit->exchange));
    AUTO_JSON json_t *request = members.object;

    job->language = arena_string(arena, language_of(visit));
    return status < 0 || request == NULL ? status : piston_job_read(&members, job);
}

static void on_executed(void *context, const struct harvest_outcome *outcome)
{
    const struct visit *visit = context;

    if (outcome->error != NULL) {
        refuse(visit->exchange, outcome->error);
        return;
    }

    json_t *reply =
        json_pack("{s:s, s:s}", "language", language_of(visit), "version", visit->version);
    piston_result_write(reply, outcome->result, outcome->interleaved, visit->exchange->arena);
    exchange_reply_json(visit->exchange, HTTP_OK, reply);
}

/* Bots look for the start of these words. */
static void runtime_refuse(const struct visit *visit, const char *version)
{
    struct arena *arena = visit->exchange->arena;
    const char *cure = text_is_empty(version)
                           ? "/api/v2/runtimes lists those that there are"
                           : arena_format(arena, "ask for %s, or for *", version);

    refuse_with(visit->exchange, HTTP_BADREQUEST,
                arena_format(arena, "%s-%s runtime is unknown; %s",
                             text_shorten(arena, visit->asked_name, NAME_SIZE),
                             text_shorten(arena, visit->selector, NAME_SIZE), cure),
                NULL);
}

static void on_version_known(void *context, const struct error *error)
{
    struct visit *visit = context;
    const char *version = versions_find(visit->exchange, language_of(visit));

    if (error != NULL) {
        refuse(visit->exchange, error);
    } else if (text_is_empty(version) || !version_matches(version, visit->selector)) {
        runtime_refuse(visit, version);
    } else {
        visit->version = arena_string(visit->exchange->arena, version);
        harvest_start(visit->exchange,
                      &(struct harvest_order){job_make, on_executed, visit, SLACK_MS});
    }
}

static int runtime_read(struct visit *visit, struct error *error)
{
    struct members members = {.arena = visit->exchange->arena, .error = error};
    Bytes body = exchange_body(visit->exchange);
    char *name = NULL;

    if (call_size_check(body.len, FOREIGN_BODY_BYTES_MAX, error) < 0)
        return -EINVAL;
    members_parse(&members, body);

    AUTO_JSON json_t *request = members.object;
    member_text(&members, json_object_get(request, "language"), "language", &name);
    member_text(&members, json_object_get(request, "version"), "version", &visit->selector);
    if (name == NULL || visit->selector == NULL)
        members_reject(&members, "the request", "lacks 'language' or 'version'",
                       "Give both; the version may be *");
    visit->asked_name = name;
    return members.status;
}

static bool language_is_named(const PbLanguage *language, const char *name)
{
    return text_equal(language->name, name) ||
           words_have(&(struct words){language->aliases, language->n_aliases}, name);
}

static void execute_advance(struct visit *visit)
{
    struct error error;

    if (runtime_read(visit, &error) < 0) {
        refuse(visit->exchange, &error);
        return;
    }
    while (language_of(visit) != NULL &&
           !language_is_named(visit->list->languages[visit->position], visit->asked_name))
        visit->position++;

    if (language_of(visit) == NULL)
        runtime_refuse(visit, NULL);
    else if (versions_find(visit->exchange, language_of(visit)) == NULL)
        versions_probe(visit->exchange, language_of(visit), on_version_known, visit);
    else
        on_version_known(visit, NULL);
}

void piston_execute(struct exchange *exchange)
{
    if (exchange_has_type(exchange, TYPE_JSON))
        visit_begin(exchange, execute_advance);
    else
        refuse_with(exchange, HTTP_UNSUPPORTED_TYPE,
                    "Send the request with Content-Type: application/json.", NULL);
}
