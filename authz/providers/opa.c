#include "authz/providers/opa.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/codec/json.h"
#include "proto/web/http.h"

#define HTTP_OK 200

struct asking {
    struct query_batch *queries;
    struct provider_query *query;
    struct http *http;
};

/* Encodes a query as OPA's input document. The caller frees the result. */
static char *input_encode(const struct provider_query *query)
{
    const PbPrincipal *principal = query->principal;
    const PbOnBehalfOf *person = query->is_for_user ? principal->on_behalf_of : NULL;
    json_t *attributes = json_object();

    for (size_t i = 0; person != NULL && i < person->n_attributes; i++)
        json_object_set_new(attributes, person->attributes[i]->key,
                            json_string(person->attributes[i]->value));

    /* clang-format off */
    AUTO_JSON json_t *input = json_pack("{s{s{ss ss ss ss so} ss ss ss}}",
        "input",
            "principal",
                "name", principal->name,
                "role", query->role,
                "user", person != NULL ? person->user : "",
                "channel", person != NULL ? person->channel : "",
                "attributes", attributes,
            "resource", resource_name(query->resource),
            "action", query->action,
            "target", query->target);
    /* clang-format on */
    return memory_require(json_dumps(input, JSON_COMPACT));
}

/* Reads OPA's answer into the query. Returns NULL, or a description of what was wrong with the
 * answer. */
static const char *answer_read(const struct asking *asking, const struct http_answer *answer)
{
    struct arena *arena = asking->queries->arena;

    if (answer->failure != NULL)
        return answer->failure;
    if (answer->status != HTTP_OK)
        return arena_format(arena, "it answered with the status %ld", answer->status);

    AUTO_JSON json_t *tree =
        json_loadb((const char *)answer->body.data, answer->body.len, JSON_REJECT_DUPLICATES, NULL);
    json_t *result = json_object_get(tree, "result");
    json_t *allow = json_is_object(result) ? json_object_get(result, "allow") : result;
    if (json_is_object(tree) && result == NULL)
        return "its decision is undefined; check the URL's path, and give the rule a default";
    if (!json_is_boolean(allow))
        return "its result is neither a boolean nor an object with a boolean \"allow\"";

    asking->query->access =
        json_is_true(allow) ? ACCESS_DECISION_PROVIDER_ALLOWED : ACCESS_DECISION_PROVIDER_DENIED;
    asking->query->reason =
        arena_string(arena, text_or_empty(json_string_value(json_object_get(result, "reason"))));
    return NULL;
}

static void on_answer(void *context, const struct http_answer *answer)
{
    const struct asking *asking = context;
    const char *problem = answer_read(asking, answer);

    if (problem != NULL) {
        asking->query->access = ACCESS_DECISION_PROVIDER_FAILED;
        if (http_may_log_failure(asking->http))
            log_line("The authorization provider failed: %s.", problem);
    }
    if (--asking->queries->open_count == 0)
        asking->queries->on_settled(asking->queries->context);
}

static int opa_ask(const struct policy *policy, struct http *http, struct query_batch *queries)
{
    const char *party = queries->queries[0]->principal->name;

    /* Overload is not reported as a provider failure. Otherwise a flood of requests could make a
     * fail-open policy permit everything. */
    if (!http_has_room(http, party, queries->open_count))
        return -ENOBUFS;

    for (size_t i = 0; i < queries->count; i++) {
        struct asking asking = {queries, queries->queries[i], http};

        if (asking.query->access != ACCESS_DECISION_OPEN)
            continue;

        AUTO_FREE char *input = input_encode(asking.query);
        http_send(http, &(struct http_request){
                            .url = policy->config->authorization->provider->opa,
                            .body = bytes_of(input, strlen(input)),
                            .party = party,
                            .timeout_ms = policy->provider_timeout_ms,
                            .on_answer = on_answer,
                            .context = arena_copy(queries->arena, &asking, sizeof(asking)),
                        });
    }
    return 0;
}

const struct provider opa_provider = {.ask = opa_ask};
