/* Describes sandboxes, and what they use, in E2B's words. */
#include <ctype.h>

#include "base/clock.h"
#include "base/program.h"
#include "base/text.h"
#include "broker/held/lifecycle.h"
#include "broker/listeners/e2b/control/handlers.h"
#include "broker/listeners/e2b/core/access.h"
#include "broker/listeners/e2b/core/answer.h"
#include "broker/listeners/e2b/core/input.h"
#include "broker/listeners/e2b/core/sandbox.h"

#define PERCENT 100

static const PbLimits *limits_of(const PbSandbox *sandbox)
{
    static const PbLimits none;

    return sandbox->limits != NULL ? sandbox->limits : &none;
}

static json_int_t cpu_count_of(const PbSandbox *sandbox)
{
    double cpus = limits_of(sandbox)->cpus;
    json_int_t whole = (json_int_t)cpus;

    return cpus > 0 ? whole + ((double)whole < cpus) : (json_int_t)program_core_count();
}

static json_t *identity_json(const PbSandbox *sandbox)
{
    const char *template_id = labels_find(LABELS_OF(sandbox), E2B_LABEL_TEMPLATE);

    return json_pack("{ss ss ss ss ss sI sI}", "sandboxID", sandbox->sandbox, "templateID",
                     template_id, "alias", template_id, "clientID", "sandgate", "envdVersion",
                     E2B_ENVD_VERSION, "cpuCount", cpu_count_of(sandbox), "memoryMB",
                     (json_int_t)limits_of(sandbox)->memory_mib);
}

json_t *e2b_sandbox_json(const PbSandbox *sandbox)
{
    json_t *json = identity_json(sandbox);
    json_t *metadata = json_object();

    for (size_t i = 0; i < sandbox->n_labels; i++)
        if (!text_starts_with(sandbox->labels[i]->key, E2B_LABEL_PREFIX))
            json_object_set_new(metadata, sandbox->labels[i]->key,
                                json_string(sandbox->labels[i]->value));
    json_object_update_new(
        json, json_pack("{ss ss ss sI so sn sn}", "startedAt", sandbox->created_at, "endAt",
                        text_is_empty(sandbox->expires_at) ? sandbox->used_at : sandbox->expires_at,
                        "state", sandbox->paused ? "paused" : "running", "diskSizeMB",
                        (json_int_t)limits_of(sandbox)->disk_mib, "metadata", metadata,
                        "pausedRetentionSeconds", "expiresAt"));
    return json;
}

/* An address cannot have names beneath it. Names beneath localhost lead to the loopback address. */
static const char *domain_of(const struct e2b_request *request)
{
    const char *host = e2b_header(request, "Host");
    const char *port = strrchr(host, ':');
    bool is_address = host[0] == '[' || strspn(host, "0123456789.:") == strlen(host);

    if (is_address)
        host = arena_format(
            request->arena, "localhost%s",
            port != NULL && isdigit((unsigned char)port[1]) && strchr(port, ']') == NULL ? port
                                                                                         : "");
    return text_from_bytes(request->arena, host, strlen(host));
}

json_t *e2b_connection_json(const struct e2b_request *request)
{
    struct arena *arena = request->arena;
    const char *secret = ((const PbAccessToken *)request->response)->secret;
    json_t *json = identity_json(request->sandbox);

    json_object_update_new(
        json,
        json_pack("{ss ss ss}", "envdAccessToken", secret, "trafficAccessToken",
                  e2b_token_derive(secret, E2B_TOKEN_TRAFFIC, arena), "domain",
                  arena_format(arena, "%s.%s", e2b_token_derive(secret, E2B_TOKEN_HOST, arena),
                               domain_of(request))));
    return json;
}

void e2b_describe(struct e2b_request *request)
{
    const PbSandbox *sandbox = request->sandbox;
    bool pauses =
        text_equal(sandbox->at_expiry, EXPIRY_PAUSE) || text_equal(sandbox->at_expiry, EXPIRY_STOP);
    json_t *json = e2b_sandbox_json(sandbox);

    json_object_update_new(json,
                           json_pack("{sb so s{ss sb}}", "allowInternetAccess", !sandbox->offline,
                                     "network", e2b_network_json(request), "lifecycle", "onTimeout",
                                     pauses ? "pause" : "kill", "autoResume",
                                     e2b_label(request, E2B_LABEL_RESUME) != NULL));
    if (sandbox->paused)
        json_object_set_new(json, "pauseMode",
                            json_string(sandbox->keeps_processes ? "full" : "filesystem"));
    e2b_answer(request, HTTP_STATUS_OK, json);
}

static void on_measured(struct e2b_request *request)
{
    const PbSandboxUsage *usage = request->response;
    const PbLimits *limits = limits_of(request->sandbox);
    json_int_t cpu_count = cpu_count_of(request->sandbox);
    int64_t now_ms = clock_calendar_ms();
    char now[CLOCK_TEXT_SIZE];

    e2b_answer(request, HTTP_STATUS_OK,
               json_pack("[{ss sI sI sf sI sI si sI sI}]", "timestamp", clock_format(now_ms, now),
                         "timestampUnix", (json_int_t)(now_ms / SECOND_MS), "cpuCount", cpu_count,
                         "cpuUsedPct", usage->cpus * PERCENT / (double)cpu_count, "memUsed",
                         (json_int_t)usage->memory_bytes, "memTotal",
                         limits->memory_mib * (json_int_t)MIB, "memCache", 0, "diskUsed",
                         (json_int_t)usage->disk_bytes, "diskTotal",
                         limits->disk_mib * (json_int_t)MIB));
}

/* No history is kept, so there is one sample if the range has the present, and otherwise none. The
 * SDKs round the range's end down to a second. */
void e2b_measure(struct e2b_request *request)
{
    int64_t now_seconds = clock_calendar_ms() / SECOND_MS;

    if (request->sandbox->paused || e2b_query_count(request, "start", 0) > now_seconds + 1 ||
        e2b_query_count(request, "end", UINT32_MAX) < now_seconds - 1)
        e2b_answer(request, HTTP_STATUS_OK, json_array());
    else
        e2b_call(request, CALL_MEASURE, e2b_sandbox_named(request), on_measured);
}
