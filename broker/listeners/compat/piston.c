/* Serves Piston's routes, which chat bots call. Each route first calls ListLanguages, which passes
 * the gate. So the body is never read for a caller who may not run anything. */
#include "base/text.h"
#include "broker/listeners/compat/buffered_run.h"
#include "broker/listeners/compat/piston_messages.h"
#include "broker/listeners/compat/routes.h"
#include "broker/listeners/compat/versions.h"
#include "broker/rpc/dispatch.h"

#define SLACK_MS 60000
#define HTTP_UNSUPPORTED_TYPE 415

struct piston_call {
    struct exchange *exchange;
    void (*advance)(struct piston_call *piston);
    const PbListLanguagesResponse *list;
    size_t position;

    /* These are only for the execute route. */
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
    refuse_with(exchange, exchange_note_error(exchange, error),
                error_to_text(error, exchange->arena), error);
}

static void on_listed(void *context, const void *response, const struct error *error)
{
    struct piston_call *piston = context;

    if (error != NULL) {
        refuse(piston->exchange, error);
        return;
    }
    piston->list = message_copy(piston->exchange->arena, response);
    piston->advance(piston);
}

static void piston_call_begin(struct exchange *exchange,
                              void (*advance)(struct piston_call *piston))
{
    struct piston_call *piston = arena_take(exchange->arena, sizeof(*piston));

    *piston = (struct piston_call){exchange, advance};
    exchange_call(exchange, (struct origin){.answer = on_listed, .context = piston},
                  call_type_of(CALL_LIST_LANGUAGES)->name, bytes_of("", 0));
}

static json_t *runtimes_describe(const struct piston_call *piston)
{
    json_t *runtimes = json_array();

    for (size_t i = 0; i < piston->list->n_languages; i++) {
        const PbLanguage *language = piston->list->languages[i];
        const char *version = versions_find(piston->exchange, language->name);
        AUTO_JSON json_t *described = json_from_message(language);

        if (!text_is_empty(version))
            json_array_append_new(runtimes, json_pack("{s:s, s:s, s:O}", "language", language->name,
                                                      "version", version, "aliases",
                                                      json_object_get(described, "aliases")));
    }
    return runtimes;
}

static void runtimes_advance(struct piston_call *piston);

/* A language that this caller may not use is left out of the list. */
static void on_runtime_probed(void *context, const struct error *error)
{
    struct piston_call *piston = context;

    if (error != NULL && !error_is_denial(error))
        refuse(piston->exchange, error);
    else
        runtimes_advance(piston);
}

static void runtimes_advance(struct piston_call *piston)
{
    while (piston->position < piston->list->n_languages) {
        const char *name = piston->list->languages[piston->position++]->name;

        if (versions_find(piston->exchange, name) == NULL) {
            versions_probe(piston->exchange, name, on_runtime_probed, piston);
            return;
        }
    }
    exchange_reply_json(piston->exchange, HTTP_OK, runtimes_describe(piston));
}

void piston_runtimes(struct exchange *exchange)
{
    piston_call_begin(exchange, runtimes_advance);
}

static const char *language_of(const struct piston_call *piston)
{
    return piston->position < piston->list->n_languages
               ? piston->list->languages[piston->position]->name
               : NULL;
}

static int job_make(void *context, struct arena *arena, PbJob *job, struct error *error)
{
    const struct piston_call *piston = context;
    struct members members = {.arena = arena, .error = error};
    int status = members_parse(&members, exchange_body(piston->exchange));
    AUTO_JSON json_t *request = members.object;

    job->language = arena_string(arena, language_of(piston));
    return status < 0 || request == NULL ? status : piston_job_read(&members, job);
}

static void on_executed(void *context, const struct buffered_run_outcome *outcome)
{
    const struct piston_call *piston = context;

    if (outcome->error != NULL) {
        refuse(piston->exchange, outcome->error);
        return;
    }

    json_t *reply =
        json_pack("{s:s, s:s}", "language", language_of(piston), "version", piston->version);
    piston_result_write(reply, outcome->result, outcome->interleaved, piston->exchange->arena);
    exchange_reply_json(piston->exchange, HTTP_OK, reply);
}

/* Piston's clients match on the start of this message, so it must not change. */
static void runtime_refuse(const struct piston_call *piston, const char *version)
{
    struct arena *arena = piston->exchange->arena;
    const char *cure = text_is_empty(version)
                           ? "/api/v2/runtimes lists those that there are"
                           : arena_format(arena, "ask for %s, or for *", version);

    refuse_with(piston->exchange, HTTP_BADREQUEST,
                arena_format(arena, "%s-%s runtime is unknown; %s",
                             text_shorten(arena, piston->asked_name, NAME_SIZE),
                             text_shorten(arena, piston->selector, NAME_SIZE), cure),
                NULL);
}

static void on_version_known(void *context, const struct error *error)
{
    struct piston_call *piston = context;
    const char *version = versions_find(piston->exchange, language_of(piston));

    if (error != NULL) {
        refuse(piston->exchange, error);
    } else if (text_is_empty(version) || !version_matches(version, piston->selector)) {
        runtime_refuse(piston, version);
    } else {
        piston->version = arena_string(piston->exchange->arena, version);
        buffered_run_start(piston->exchange,
                           &(struct buffered_run_order){job_make, on_executed, piston, SLACK_MS});
    }
}

static int runtime_read(struct piston_call *piston, struct error *error)
{
    struct members members = {.arena = piston->exchange->arena, .error = error};
    Bytes body = exchange_body(piston->exchange);
    char *name = NULL;

    if (call_size_check("", body.len, COMPAT_BODY_BYTES_MAX, error) < 0)
        return -EINVAL;
    members_parse(&members, body);

    AUTO_JSON json_t *request = members.object;
    member_text(&members, json_object_get(request, "language"), "language", &name);
    member_text(&members, json_object_get(request, "version"), "version", &piston->selector);
    if (name == NULL || piston->selector == NULL)
        members_reject(&members, "the request", "lacks 'language' or 'version'",
                       "Give both; the version may be *");
    piston->asked_name = name;
    return members.status;
}

static bool language_is_named(const PbLanguage *language, const char *name)
{
    return text_equal(language->name, name) ||
           string_list_has(&(struct string_list){language->aliases, language->n_aliases}, name);
}

static void execute_advance(struct piston_call *piston)
{
    struct error error;

    if (runtime_read(piston, &error) < 0) {
        refuse(piston->exchange, &error);
        return;
    }
    while (language_of(piston) != NULL &&
           !language_is_named(piston->list->languages[piston->position], piston->asked_name))
        piston->position++;

    if (language_of(piston) == NULL)
        runtime_refuse(piston, NULL);
    else if (versions_find(piston->exchange, language_of(piston)) == NULL)
        versions_probe(piston->exchange, language_of(piston), on_version_known, piston);
    else
        on_version_known(piston, NULL);
}

void piston_execute(struct exchange *exchange)
{
    if (exchange_has_type(exchange, TYPE_JSON))
        piston_call_begin(exchange, execute_advance);
    else
        refuse_with(exchange, HTTP_UNSUPPORTED_TYPE,
                    "Send the request with Content-Type: application/json.", NULL);
}
