/* Each row is a policy, a caller and an authorization request, with the code that the gate must
 * answer. */
#include "authz/config/load.h"
#include "authz/gate.h"
#include "authz/grant_private.h"
#include "authz/needs.h"
#include "proto/codec/json.h"
#include "tests/unit/unit.h"

#define OPEN "sandbox: {allow: true}, tools: {allow: '*'}, profiles: {allow: '*'}"
#define ROLE(rules) "authorization: {roles: {r: {" rules "}}}"
#define ROLE_WITH(settings, rules) "authorization: {" settings ", roles: {r: {" rules "}}}"
#define TOOLS(rule) ROLE("sandbox: {allow: true}, profiles: {allow: true}, tools: " rule)
#define PROFILE(settings) ROLE(OPEN) ", profiles: {default: {" settings "}}"
#define PLACES \
    ", environments: {here: {driver: local}, there: {driver: ssh}, pods: {provider: kubernetes}}"
#define TRUSTING "safety: {require_sandbox: false}"
#define UNMANAGED ", execution: {managed_sandbox_only: false}"
#define KUBERNETES ", execution: {mode: kubernetes, managed_sandbox_only: false}"
#define BOT(bindings)                                                                        \
    "authorization: {bindings: [" bindings "], roles: {r: {" OPEN ", routes: {allow: '*'}}," \
    " agent: {" OPEN "}, judge: {routes: {allow: '*'}}, guest: {sandbox: {allow: false}}}}"
#define FOR(person) \
    "{\"role\": \"r\", \"name\": \"bot\", \"on_behalf_of\": {\"user\": \"u\"" person "}}"

#define ALLOWED ""
#define DENIED "authz.denied"

struct row {
    const char *policy;
    const char *code;
    const char *job;       /* By default it runs a program. */
    const char *principal; /* By default it has the role r. */
    enum permission permission;
    const char *route;
    const char *made_image;
    struct quota_usage usage;
    const char *rule;        /* Checked if it is given. */
    const char *environment; /* So is this. */
};

struct trial {
    struct decision decision;
    struct error error;
};

static void *json_read(struct arena *arena, const MessageType *type, const char *json)
{
    void *message = NULL;
    struct error error = {0};

    json_decode(arena, type, json, strlen(json), &message, &error);
    CHECK(message != NULL, "%s: %s", json, error.message);
    return message != NULL ? message : message_new(arena, type);
}

static struct quota_usage usage_give(void *context)
{
    return ((const struct row *)context)->usage;
}

static struct trial row_try(const struct row *row, struct access_query query, struct arena *arena)
{
    AUTO(policy_free) struct policy *policy = NULL;
    struct token_table *tokens = token_table_new();
    struct trial trial = {0};
    struct authz_request authz_request = {
        .principal = json_read(arena, PB_PRINCIPAL,
                               row->principal != NULL ? row->principal : "{\"role\": \"r\"}"),
        .permission = row->route != NULL ? PERMISSION_ROUTE : row->permission,
        .route = row->route,
        .query = query,

        .measure = usage_give,
        .context = (void *)row,
    };

    if (authz_request.permission == 0)
        authz_request.permission = PERMISSION_JOB_START;
    token_table_put(tokens, &(struct token){.id = "good", .secret_hash = "1"});
    token_table_put(tokens,
                    &(struct token){.id = "revoked", .secret_hash = "2", .is_revoked = true});
    token_table_put(tokens, &(struct token){.id = "expired", .secret_hash = "3", .expires_ms = 1});
    if (policy_parse("test", arena_format(arena, "{schema_version: 1, %s}", row->policy), &policy,
                     &trial.error) == 0) {
        PbNeeds *needs =
            needs_of(json_read(arena, PB_JOB, row->job != NULL ? row->job : "{\"argv\": [\"x\"]}"),
                     policy, arena);

        needs->made_image = text_or_empty(row->made_image);
        authz_request.needs = needs;
    }
    if (policy != NULL && gate_decide(policy, tokens, &authz_request, &(struct query_batch){arena},
                                      &trial.decision, &trial.error) == 0)
        trial.error = (struct error){0};
    token_table_free(tokens);
    return trial;
}

static void rows_check(const struct row *rows, size_t count)
{
    for (const struct row *row = rows; row < rows + count; row++) {
        AUTO_ARENA struct arena *arena = arena_new();
        struct trial trial = row_try(row, (struct access_query){0}, arena);
        const struct grant *grant = trial.decision.grant;

        CHECK(text_equal(trial.error.code, row->code) &&
                  (grant != NULL) == text_is_empty(row->code),
              "row %td gave '%s' %s", row - rows, trial.error.code, trial.error.message);
        if (row->rule != NULL)
            CHECK(text_equal(text_or_empty(trial.decision.rule), row->rule), "row %td: %s",
                  row - rows, trial.decision.rule);
        if (row->environment != NULL && grant != NULL)
            CHECK(text_equal(grant_parameters(grant)->environment.name, row->environment),
                  "row %td", row - rows);
    }
}

#define ROWS_CHECK(...)                                 \
    do {                                                \
        static const struct row rows[] = {__VA_ARGS__}; \
        rows_check(rows, COUNT_OF(rows));               \
    } while (0)

static void identity(void)
{
    static const char worker[] = "{\"token_id\": \"good\", \"environment\": \"default\"}";

    ROWS_CHECK({ROLE(OPEN), ALLOWED, .principal = "{\"role\": \"r\", \"token_id\": \"good\"}"},
               {ROLE(OPEN), "auth.invalid_token",
                .principal = "{\"role\": \"r\", \"token_id\": \"revoked\"}"},
               {ROLE(OPEN), "auth.invalid_token",
                .principal = "{\"role\": \"r\", \"token_id\": \"expired\"}"},
               {ROLE(OPEN), "auth.invalid_token",
                .principal = "{\"role\": \"owner\", \"token_id\": \"none\"}"},
               {ROLE(""), ALLOWED, .principal = worker, .permission = PERMISSION_WORKER},
               {ROLE_WITH("default_role: r", OPEN), DENIED, .principal = worker},
               {ROLE(""), DENIED, .principal = worker, .permission = PERMISSION_IDENTITY},
               {ROLE(""), DENIED, .principal = "{\"role\": \"owner\", \"token_id\": \"good\"}",
                .permission = PERMISSION_WORKER},
               {ROLE(""), ALLOWED, .principal = "{\"role\": \"owner\"}", .rule = "owner"},
               {ROLE(""), ALLOWED, .principal = "{\"role\": \"owner\"}", .route = "anything"},
               {PROFILE("resources: {tasks: 1}"), "limit.too_high",
                "{\"shell\": \"x\", \"limits\": {\"tasks\": 2}}", "{\"role\": \"owner\"}"}, );
}

static void uploads(void)
{
    ROWS_CHECK({ROLE("sandbox: {allow: false}, tools: {allow: [upload]}"), ALLOWED,
                .permission = PERMISSION_UPLOAD},
               {TOOLS("{allow: '*', deny: [upload]}"), DENIED, .permission = PERMISSION_UPLOAD}, );
}

static void allow_and_deny(void)
{
    ROWS_CHECK(
        {TOOLS("{allow: '*'}"), ALLOWED}, {TOOLS("{allow: true}"), ALLOWED},
        {TOOLS("{allow: [a, '*']}"), ALLOWED}, {TOOLS("{allow: [a, exec]}"), ALLOWED},
        {TOOLS("{allow: false}"), DENIED, .rule = "authorization.roles.r.tools.allow"},
        {TOOLS("{allow: []}"), DENIED}, {TOOLS("{allow: [Exec], deny: [exec]}"), DENIED},
        {TOOLS("{allow: [exec], deny: [exec]}"), DENIED,
         .rule = "authorization.roles.r.tools.deny"},
        {TOOLS("{allow: [exec], deny: ['*']}"), DENIED},
        {TOOLS("{allow: '*', deny: [shell]}"), ALLOWED},
        {TOOLS("{allow: [exec]}"), DENIED, "{\"shell\": \"x\"}"},
        {TOOLS("{allow: [shell]}"), ALLOWED, "{\"shell\": \"x\"}"},
        {TOOLS("{allow: [exec, shell]}"), DENIED, "{\"language\": \"bash\"}"},
        {TOOLS("{allow: [code]}"), ALLOWED, "{\"language\": \"bash\"}"},
        {TOOLS("{allow: [shell, read_file]}"), DENIED, "{\"shell\": \"x\", \"files\": [{}]}"},
        {TOOLS("{allow: [shell, write_file]}"), ALLOWED, "{\"shell\": \"x\", \"files\": [{}]}"},
        {TOOLS("{allow: [shell, write_file]}"), DENIED, "{\"shell\": \"x\", \"fetch\": [\"f\"]}"},
        {TOOLS("{allow: [shell, read_file]}"), ALLOWED, "{\"shell\": \"x\", \"fetch\": [\"f\"]}"},
        {ROLE("sandbox: {allow: true}, tools: {allow: true}, profiles: {allow: []}"), DENIED},
        {ROLE(OPEN), "profile.unknown", "{\"shell\": \"x\", \"profile\": \"other\"}"},
        {ROLE("sandbox: {allow: false}"), DENIED, .rule = "authorization.roles.r.sandbox.allow"},
        {ROLE("sandbox: {allow: false}"), DENIED, .permission = PERMISSION_JOB_READ},
        {ROLE("sandbox: {allow: false}"), DENIED, .permission = PERMISSION_JOB_CONTROL}, );
}

static void missing_and_disabled(void)
{
    static const char stranger[] = "{\"role\": \"stranger\"}";

    ROWS_CHECK({ROLE(""), "authz.no_policy", .rule = "authorization.missing_policy"},
               {TOOLS("{deny: [shell]}"), "authz.no_policy"},
               {ROLE_WITH("missing_policy: allow", ""), ALLOWED},
               {ROLE_WITH("missing_policy: allow", "tools: {deny: [shell]}"), ALLOWED},
               {ROLE_WITH("missing_policy: allow", "tools: {deny: [exec]}"), DENIED},
               {ROLE_WITH("missing_policy: allow", "tools: {allow: []}"), DENIED},
               {ROLE(OPEN), "authz.unknown_role", .principal = stranger},
               {ROLE_WITH("missing_policy: allow, default_role: r, fail_closed: false", OPEN),
                "authz.unknown_role", .principal = stranger},
               {ROLE(OPEN), "authz.unknown_role", .principal = "{}"},
               {ROLE_WITH("default_role: r", OPEN), ALLOWED, .principal = "{}"},
               {ROLE_WITH("enabled: false", "sandbox: {allow: false}"), ALLOWED,
                .rule = "authorization.enabled"},
               {ROLE_WITH("enabled: false", ""), "auth.invalid_token",
                .principal = "{\"token_id\": \"revoked\"}"}, );
}

static void routes(void)
{
    ROWS_CHECK(
        {ROLE("routes: {allow: ['audit:read']}"), ALLOWED, .route = "audit:read"},
        {ROLE("routes: {allow: ['audit:read']}"), DENIED, .route = "tokens:write"},
        {ROLE("routes: {allow: '*', deny: ['audit:read']}"), DENIED, .route = "audit:read"},
        {ROLE_WITH("missing_policy: allow", ""), DENIED, .route = "audit:read"},
        {ROLE_WITH("missing_policy: allow", "routes: {deny: ['status:read']}"), DENIED,
         .route = "audit:read"},
        {ROLE_WITH("enabled: false", ""), DENIED, .route = "audit:read"},
        {ROLE_WITH("fail_closed: false, provider: {opa: 'http://x'}", ""), DENIED,
         .route = "audit:read"},
        {ROLE("routes: {allow: ['jobs:read_any']}"), ALLOWED, .permission = PERMISSION_JOB_READ},
        {ROLE("routes: {allow: ['jobs:read_any']}"), "authz.no_policy",
         .permission = PERMISSION_JOB_CONTROL},
        {ROLE("routes: {allow: '*'}"), "authz.no_policy"}, );
}

static void delegation(void)
{
    ROWS_CHECK(
        {BOT("{principal: bot, role: agent}"), ALLOWED, .principal = FOR("")},
        {BOT("{principal: other, role: agent}"), "authz.unknown_role", .principal = FOR("")},
        {BOT("{user: u, role: guest}, {role: agent}"), DENIED, .principal = FOR(""),
         .rule = "authorization.roles.guest.sandbox.allow"},
        {BOT("{role: agent}, {user: u, role: guest}"), "config.invalid"},
        {BOT("{user: U, role: guest}, {role: agent}"), ALLOWED, .principal = FOR("")},
        {BOT("{user: '', role: agent}"), "config.invalid"},
        {BOT("{user: u, channel: c, role: agent}"), "authz.unknown_role", .principal = FOR("")},
        {BOT("{user: u, channel: c, role: agent}"), ALLOWED,
         .principal = FOR(", \"channel\": \"c\"")},
        {BOT("{attributes: {a: true, b: 1}, role: agent}"), "authz.unknown_role",
         .principal = FOR(", \"attributes\": {\"a\": \"true\"}")},
        {BOT("{attributes: {a: true}, role: agent}"), ALLOWED,
         .principal = FOR(", \"attributes\": {\"b\": \"\", \"a\": \"true\"}")},
        {ROLE_WITH("default_role: r", OPEN ", routes: {allow: ['principals:delegate']}"), ALLOWED,
         .principal = FOR("")},
        {ROLE_WITH("default_role: r", OPEN), DENIED, .principal = FOR(""),
         .rule = "authorization.roles.r.routes.allow"},
        {ROLE_WITH("enabled: false", ""), DENIED, .principal = FOR("")},
        {"authorization: {default_role: agent, roles: {agent: {" OPEN
         "}, r: {routes: {allow: '*'}}}}",
         "authz.no_policy", .principal = FOR("")},
        {BOT("{role: judge}"), ALLOWED, .principal = FOR(""), .route = "approvals:decide"},
        {BOT("{role: agent}"), DENIED, .principal = FOR(""), .route = "approvals:decide"},
        {BOT("{role: judge}"), DENIED, .principal = FOR(""), .route = "audit:read"},
        {BOT("{role: judge}"), "authz.no_policy", .principal = FOR(""),
         .permission = PERMISSION_JOB_READ},
        {BOT("{role: owner}"), "config.invalid"}, {BOT("{role: absent}"), "config.invalid"}, );
}

static void environments_and_safety(void)
{
    ROWS_CHECK(
        {PROFILE("environment: pods") PLACES KUBERNETES, ALLOWED, .environment = "pods"},
        {PROFILE("") KUBERNETES, "environment.provider_required", .rule = "execution.mode"},
        {PROFILE("environment: there, " TRUSTING) PLACES KUBERNETES,
         "environment.provider_required"},
        {PROFILE("environment: here, " TRUSTING) PLACES KUBERNETES,
         "environment.provider_required"},
        {PROFILE("environment: here") PLACES, ALLOWED, .environment = "default"},
        {PROFILE("environment: there, " TRUSTING) PLACES, ALLOWED, .environment = "there"},
        {PROFILE(TRUSTING) ", environments: {default: {driver: local}}",
         "environment.local_denied"},
        {PROFILE("environment: here, " TRUSTING) PLACES UNMANAGED, ALLOWED, .environment = "here"},
        {PROFILE("environment: here") PLACES UNMANAGED, "safety.sandbox_required"},
        {PROFILE("environment: there") PLACES, "safety.sandbox_required",
         .principal = "{\"role\": \"owner\"}", .rule = "profiles.default.safety.require_sandbox"},
        {PROFILE("environment: there, safety: {require_sandbox: false, require_checkpoints: true}")
             PLACES,
         "safety.checkpoint_required"},
        {PROFILE("safety: {require_checkpoints: true}"), ALLOWED},
        {PROFILE("safety: {require_approval: true}"), ALLOWED},
        {PROFILE("safety: {require_approval: true}"), "approval.input_open",
         "{\"shell\": \"x\", \"stdin_open\": true}"},
        {PROFILE("safety: {require_approval: true}"), "approval.input_open",
         "{\"shell\": \"x\", \"files\": [{\"chunked\": true, \"size\": 1}]}"},
        {PROFILE("isolation: gvisor"), ALLOWED},
        {PROFILE("isolation: gvisor, environment: there, " TRUSTING) PLACES,
         "sandbox.isolation_unavailable"},
        {PROFILE("environment: absent"), "config.invalid"}, );
}

static void programs_and_shortcuts(void)
{
    static const char refused[] = "executable.not_allowed";
    static const char expression[] = "{\"language\": \"python-expression\"}";

    ROWS_CHECK(
        {PROFILE("executables: [x]"), ALLOWED}, {PROFILE("shells: [x]"), ALLOWED},
        {PROFILE("executables: [y]"), refused, .rule = "profiles.default.executables"},
        {PROFILE("executables: []"), refused},
        {PROFILE("executables: [x]"), refused, "{\"argv\": [\"./x\"]}"},
        {PROFILE("executables: [x]"), refused, "{\"argv\": [\"x\\n\"]}"},
        {PROFILE("executables: [bash]"), refused, "{\"shell\": \"x\"}"},
        {PROFILE("shells: [sh]"), ALLOWED, "{\"shell\": \"x\"}"},
        {PROFILE("shells: [sh]"), refused, "{\"language\": \"bash\"}"},
        {PROFILE("executables: [python3]"), ALLOWED, "{\"language\": \"py\"}"},
        {TOOLS("{allow: [code]}"), DENIED, expression},
        {TOOLS("{allow: [inline]}"), ALLOWED, expression},
        {ROLE(OPEN), DENIED, "{\"shell\": \"x\", \"runtimes\": [\"/x\"]}", "{\"role\": \"owner\"}"},
        {ROLE(OPEN), DENIED, "{\"shell\": \"x\", \"allow_hosts\": [\"x\"]}"}, );
}

#define JUDGED_BY(role, fields) \
    "{\"argv\": [\"x\"], \"cases\": [{}], \"" role "\": {\"language\": \"py\"" fields "}}"

static void judges(void)
{
    static const char refused[] = "executable.not_allowed";

    ROWS_CHECK({PROFILE("executables: [x, python3]"), ALLOWED, JUDGED_BY("checker", "")},
               {PROFILE("executables: [x]"), refused, JUDGED_BY("checker", "")},
               {PROFILE("executables: [x]"), refused, JUDGED_BY("interactor", "")},
               {TOOLS("{allow: [exec]}"), DENIED, JUDGED_BY("checker", "")},
               {ROLE(OPEN), "limit.too_high",
                JUDGED_BY("interactor", ", \"limits\": {\"memory_mib\": 4097}")}, );
}

#define DIGEST_OF(half) "@sha256:" half half
#define ONES DIGEST_OF("11111111111111111111111111111111")
#define TWOS DIGEST_OF("22222222222222222222222222222222")

#define ON(image) "{\"shell\": \"x\", \"image\": \"" image "\"}"
#define NAMED "{\"role\": \"r\", \"name\": \"ci\"}"
#define WHOLE_REGISTRY PROFILE("images: ['docker://a.example/*']")

static void owned_and_remote_images(void)
{
    static const char refused[] = "image.not_allowed";

    ROWS_CHECK({PROFILE("images: [box]"), refused, .principal = NAMED, .made_image = "ci/own"},
               {PROFILE("images: ['~/*']"), ALLOWED, .principal = NAMED, .made_image = "ci/own"},
               {PROFILE("images: '*'"), refused, ON("ci/box")},
               {PROFILE("images: ['ci/*']"), ALLOWED, ON("ci/box")},
               {PROFILE("images: ['ci/*']"), refused, ON("ci/user/box")},
               {PROFILE("images: '*'"), refused, ON("docker://debian")},
               {WHOLE_REGISTRY, ALLOWED, ON("docker://a.example/fleet" ONES)},
               {WHOLE_REGISTRY, refused, ON("docker://a.example.org/fleet")},
               {WHOLE_REGISTRY ", image_registry: b.example/fleet", refused,
                ON("docker://a.example/fleet" ONES)}, );
}

static void images(void)
{
    static const char refused[] = "image.not_allowed";
    static const char by_name[] = "{\"shell\": \"x\", \"image\": \"box\"}";
    static const char by_digest[] = "{\"shell\": \"x\", \"image\": \"box" ONES "\"}";

    ROWS_CHECK({ROLE(OPEN), refused, by_name, .rule = "profiles.default.images"},
               {PROFILE("images: [boxes]"), refused, by_name},
               {PROFILE("images: [box]"), ALLOWED, by_name},
               {PROFILE("images: [box]"), ALLOWED, by_digest},
               {PROFILE("images: '*'"), ALLOWED, by_name}, {PROFILE("image: box"), ALLOWED},
               {PROFILE("images: ['box" TWOS "', 'box" ONES "']"), ALLOWED, by_digest},
               {PROFILE("images: ['box" TWOS "']"), refused, by_digest},
               {PROFILE("images: ['*', box, 'box" TWOS "']"), refused, by_digest},
               {PROFILE("images: ['*', 'boxes" TWOS "']"), ALLOWED, by_digest}, );
}

static void limits_quotas_and_their_order(void)
{
    static const char greedy[] = "{\"shell\": \"x\", \"limits\": {\"memory_mib\": 4097}}";

    ROWS_CHECK(
        {ROLE(OPEN), ALLOWED, "{\"shell\": \"x\", \"limits\": {\"memory_mib\": 4096}}"},
        {ROLE(OPEN), "limit.too_high", greedy, .rule = "profiles.default.resources"},
        {ROLE(OPEN ", quota: {queued: 2}"), ALLOWED, .usage = {.queued = 1}},
        {ROLE(OPEN ", quota: {queued: 2}"), "quota.exceeded", .usage = {.queued = 2},
         .rule = "authorization.roles.r.quota.queued"},
        {ROLE(OPEN ", quota: {per_minute: 2}"), ALLOWED, .usage = {.started_this_minute = 1}},
        {ROLE(OPEN ", quota: {per_minute: 2}"), "quota.exceeded",
         .usage = {.started_this_minute = 2}},
        {ROLE(OPEN ", quota: {running: 0}"), "config.invalid"},
        {ROLE(OPEN ", quota: {queued: 1}"), "limit.too_high", greedy, .usage = {.queued = 1}},
        {PROFILE("environment: there") PLACES, "safety.sandbox_required", greedy},
        {PROFILE("environment: there") PLACES KUBERNETES, "environment.provider_required", greedy},
        {TOOLS("{allow: []}") KUBERNETES, DENIED, greedy}, );
}

static void each_resource_can_be_asked_about(void)
{
    static const char *const keys[RESOURCE_COUNT] = {NULL,     "tools",  "profiles",   "routes",
                                                     "models", "skills", "mcp_servers"};
    char *targets[] = {"status:read", "audit:read", "default"};

    for (enum resource resource = RESOURCE_TOOL; resource < RESOURCE_COUNT; resource++) {
        AUTO_ARENA struct arena *arena = arena_new();
        size_t chosen = resource == RESOURCE_PROFILE ? 2 : 0;
        struct row row = {
            arena_format(arena, ROLE("%s: {allow: ['%s']}"), keys[resource], targets[chosen]),
            .permission = PERMISSION_QUERY};
        const bool *permitted =
            row_try(&row, (struct access_query){resource, "", targets, 3}, arena)
                .decision.permitted;

        CHECK(permitted != NULL && permitted[chosen] && !permitted[1] && !permitted[2 - chosen],
              "%s", keys[resource]);
    }
}

/* A set of names is a mask over these. One more bit says that the key is there at all. */
static const char *const names[] = {"'*'", "exec", "shell", "write_file", "default"};
#define SET_IS_GIVEN (1U << COUNT_OF(names))
#define SET_COUNT 6

static char *set_write(const char *key, unsigned set, struct arena *arena)
{
    char *list = "";

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (set >> i & 1)
            list = arena_format(arena, "%s%s, ", list, names[i]);
    return set & SET_IS_GIVEN ? arena_format(arena, "%s: [%s], ", key, list) : "";
}

static bool sets_admit(const unsigned sets[SET_COUNT], const char *job)
{
    AUTO_ARENA struct arena *arena = arena_new();
    /* The names that mean something for the sandbox, for tools and for profiles. */
    static const unsigned usable[] = {0x01, 0x1f, 0x11};
    char *parts[SET_COUNT];

    for (size_t i = 0; i < SET_COUNT; i++)
        parts[i] = set_write(i % 2 == 0 ? "allow" : "deny",
                             sets[i] & (usable[i / 2] | SET_IS_GIVEN), arena);

    struct row row = {arena_format(arena, ROLE("sandbox: {%s%s}, tools: {%s%s}, profiles: {%s%s}"),
                                   parts[0], parts[1], parts[2], parts[3], parts[4], parts[5]),
                      .job = job};
    return row_try(&row, (struct access_query){0}, arena).decision.grant != NULL;
}

static void narrowing_never_admits_more(void)
{
    static const char *const jobs[] = {NULL, "{\"shell\": \"x\"}",
                                       "{\"shell\": \"x\", \"files\": [{}]}"};
    unsigned seed = 4;
    int lost = 0;

    for (int round = 0; round < 1500; round++) {
        const char *job = jobs[unit_random(&seed, COUNT_OF(jobs))];
        unsigned sets[SET_COUNT];

        /* Mostly wide at first, so that there is something to lose. */
        for (size_t i = 0; i < SET_COUNT; i++) {
            unsigned one = unit_random(&seed, 2 * SET_IS_GIVEN);
            unsigned other = unit_random(&seed, 2 * SET_IS_GIVEN);

            sets[i] = i % 2 == 0 ? one | other : one & other;
        }

        bool before = sets_admit(sets, job);
        size_t chosen = unit_random(&seed, SET_COUNT);
        unsigned bit = 1U << unit_random(&seed, COUNT_OF(names) + 1);
        sets[chosen] = chosen % 2 == 0 ? sets[chosen] & ~bit : sets[chosen] | bit | SET_IS_GIVEN;
        bool after = sets_admit(sets, job);

        CHECK(before || !after, "round %d", round);
        lost += before && !after;
    }
    CHECK(lost > 30, "only %d rounds lost a right", lost);
}

CU_TestInfo gate_tests[] = {
    TEST(identity),
    TEST(allow_and_deny),
    TEST(missing_and_disabled),
    TEST(routes),
    TEST(uploads),
    TEST(delegation),
    TEST(environments_and_safety),
    TEST(programs_and_shortcuts),
    TEST(judges),
    TEST(images),
    TEST(owned_and_remote_images),
    TEST(limits_quotas_and_their_order),
    TEST(each_resource_can_be_asked_about),
    TEST(narrowing_never_admits_more),
    CU_TEST_INFO_NULL,
};
