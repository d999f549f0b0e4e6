#include <linux/magic.h>
#include <string.h>

#include "authz/config/load.h"
#include "authz/policy/policy.h"
#include "broker/store/files/state_folder.h"
#include "tests/unit/unit.h"

#define START "schema_version: 1\n"
#define PROFILE START "profiles:\n  p: {"
#define ROLE START "authorization:\n  roles:\n    a:\n"

static void a_mistake_gets_its_line_and_its_cure(void)
{
    static const struct {
        const char *text;
        const char *place;
        const char *cure;
    } rows[] = {
        {"", "test.yaml:1: ", "schema_version: 1"},
        {"schema_version: 2", "test.yaml:1: ", "Upgrade"},
        {"- a\n", "test.yaml:1: ", "schema_version: 1"},
        {START "authorisation: {}\n", "test.yaml:2: ", "'authorization'"},
        {ROLE "      tool: {allow: true}\n", "test.yaml:5: ", "'tools'"},
        {ROLE "      tools: {alow: true}\n", "test.yaml:5: ", "'allow'"},
        {ROLE "      tools: {allow: exec}\n", "test.yaml:5: ", "[one, two]"},
        {ROLE "      tools: {allow: *}\n", "test.yaml:5: ", "quotes"},
        {ROLE "      tools:\n", "test.yaml:5: ", "Give it one"},
        {ROLE "      tools: {}\n      tools: {}\n", "test.yaml:6: ", "Keep one"},
        {"schema_version:\u00a01\n", "test.yaml:1: ", "an ordinary space"},
        {START "bounds:\n\u00a0 lease: 9s\n", "test.yaml:3: ", "an ordinary space"},
        {START "bounds:\n  message: 8\u00a0MiB\n", "test.yaml:3: ", "an ordinary space"},
        {ROLE "\ttools: {}\n", "test.yaml:5: ", "Indent with spaces"},
        {START "authorization:\n  enabled: maybe\n", "test.yaml:3: ", "true, without quotes"},
        {START "authorization:\n  default_role: b\n", "test.yaml:3: ", "authorization.roles"},
        {START "authorization:\n  roles: {owner: {}}\n", "test.yaml:3: ", "another name"},
        {START "enforcement: loose\n", "test.yaml:2: ", "strict, best_effort"},
        {START "listen: {nng: \"tcp://0.0.0.0:1\"}\n", "test.yaml:2: ", "insecure: true"},
        {START "profiles:\n  p:\n    resources: {memory: 512}\n", "test.yaml:4: ", "512M"},
        {START "profiles:\n  p:\n    resources: {preset: big}\n", "test.yaml:4: ", "extended"},
        {PROFILE "access: rw}", "test.yaml:3: ", "readonly, development"},
        {PROFILE "workspaces: [~/repo]}", "test.yaml:3: ", "in full"},
        {PROFILE "mounts: [{access: read_only}]}", "test.yaml:3: ", "in full"},
        {PROFILE "executables: [/usr/bin/make]}", "test.yaml:3: ", "not a path"},
        {PROFILE "executables: [sh], shells: [sh]}", "test.yaml:3: ", "each once"},
        {PROFILE "secrets: {A=B: {file: f}}}", "test.yaml:3: ", "letters"},
        {PROFILE "network: {endpoints: [{host: a}]}}", "test.yaml:3: ", "'restricted'"},
        {PROFILE "network: {mode: public, endpoints: [{host: 'https://a'}]}}",
         "test.yaml:3: ", "no scheme"},
        {PROFILE "network: {mode: local, ports: [0]}}", "test.yaml:3: ", "[443, 8443]"},
        {PROFILE "network: {mode: local, ports: [1]}}\nlisten: {nng: 'tcp://127.0.0.1:1'}",
         "test.yaml:3: ", "no job may reach"},
        {PROFILE "workspaces: [a], access: development, safety: {require_checkpoints: true}}",
         "test.yaml:3: ", "read-only"},
        {START "bounds: {lease: 1ms}\n", "test.yaml:2: ", "1s to 1h"},
        {START "# \xff\n", "test.yaml:2: ", "UTF-8"},
        {START "---\n" START, "test.yaml:3: ", "'---'"},
        {START "a: &a [*a]\n", "test.yaml:2: ", "anchor"},
        {START "a: [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]\n",
         "test.yaml:2: ", "Flatten"},
    };

    FOR_EACH_ROW (row, rows) {
        AUTO(policy_free) struct policy *policy = NULL;
        struct error error = {0};

        policy_parse("test.yaml", row->text, &policy, &error);
        CHECK(text_starts_with(error.message, row->place) && strstr(error.resolution, row->cure),
              "%s gave: %s %s", row->text, error.message, error.resolution);
    }
}

static void long_text_cannot_be_multiplied_without_bound(void)
{
    /* An alias repeats a value, and the path of each item repeats its key. */
    static const struct {
        const char *before;
        const char *after;
        const char *item;
    } rows[] = {{"a: &a ", "\nb: [", "*a,"}, {"? ", "\n: [", "1,"}};

    FOR_EACH_ROW (row, rows) {
        AUTO_ARENA struct arena *arena = arena_new();
        AUTO(policy_free) struct policy *policy = NULL;
        struct string_list parts = {0};
        struct error error = {0};

        string_list_add(&parts, arena, "%s%01000000d%s", row->before, 0, row->after);
        for (int i = 0; i < 70; i++)
            string_list_add(&parts, arena, "%s", row->item);
        string_list_add(&parts, arena, "]");
        policy_parse("test.yaml", string_list_join(&parts, "", arena), &policy, &error);
        CHECK(strstr(error.message, "64MiB") != NULL, "%s", error.message);
    }
}

static void every_spelling_reads_the_same(void)
{
    static const char *const spellings[] = {
        ROLE "      tools:\n        allow:\n          - exec\n    b:\n      tools:\n"
             "        allow:\n          - exec\n",
        "\xef\xbb\xbfschema_version: 1\r\nauthorization:\r\n  roles:\r\n\r\n"
        "    a: {tools: {allow: [exec]}}\r\n    b: {tools: {allow: [exec]}}",
        "{\"schema_version\": \"1\", 'authorization': {\"roles\": {'a': {tools: {allow: ['exec']}},"
        " b: {tools: {allow: [\"exec\"]}}}}}",
        "---\n# A comment.\n" START "authorization: # Another.\n  roles:\n"
        "    a: &both {tools: {allow: [exec]}}\n    b: *both\n...\n",
        START
        "authorization:\n  roles:\n    a: &base {tools: {allow: [exec]}}\n    b: {<<: *base}\n",
    };
    char first[DIGEST_TEXT_SIZE] = "";

    FOR_EACH_ROW (text, spellings) {
        AUTO(policy_free) struct policy *policy = NULL;
        struct error error = {0};

        CU_ASSERT_FATAL(policy_parse("test.yaml", *text, &policy, &error) == 0);
        if (text == spellings)
            text_copy(first, sizeof(first), policy->fingerprint);
        CHECK(text_equal(first, policy->fingerprint) && policy->roles.count == 2, "%s", *text);
    }
}

static void presets_have_their_figures(void)
{
    static const struct {
        const char *resources;
        uint32_t memory_mib;
        uint32_t tasks;
        uint32_t wall_ms;
    } rows[] = {
        {"{}", 4096, 256, 1800000},
        {"{preset: constrained}", 1024, 64, 300000},
        {"{preset: extended}", 8192, 512, 3600000},
        {"{preset: constrained, memory: 2G, tasks: 5, timeout: 1.5m}", 2048, 5, 90000},
    };

    FOR_EACH_ROW (row, rows) {
        AUTO_ARENA struct arena *arena = arena_new();
        AUTO(policy_free) struct policy *policy = NULL;
        char *text = arena_format(arena, START "profiles: {p: {resources: %s}}", row->resources);
        struct error error;

        CU_ASSERT_FATAL(policy_parse("test.yaml", text, &policy, &error) == 0);
        const PbLimits *limits = &((struct profile *)index_find(&policy->profiles, "p"))->limits;
        CHECK(limits->memory_mib == row->memory_mib && limits->tasks == row->tasks &&
                  limits->wall_ms == row->wall_ms,
              "%s", row->resources);
    }
}

static void a_network_file_system_is_known_by_its_type(void)
{
    CU_ASSERT_STRING_EQUAL(text_or_empty(file_system_if_remote(NFS_SUPER_MAGIC)), "NFS");
    /* Where f_type has 32 bits and a sign, this one arrives extended. */
    CU_ASSERT_STRING_EQUAL(
        text_or_empty(file_system_if_remote((unsigned long)(int32_t)CIFS_SUPER_MAGIC)), "SMB");
    CU_ASSERT_PTR_NULL(file_system_if_remote(EXT4_SUPER_MAGIC));
    CU_ASSERT_PTR_NULL(file_system_if_remote(OVERLAYFS_SUPER_MAGIC));
    CU_ASSERT_PTR_NULL(file_system_if_remote(TMPFS_MAGIC));
}

CU_TestInfo config_tests[] = {
    TEST(a_network_file_system_is_known_by_its_type),
    TEST(a_mistake_gets_its_line_and_its_cure),
    TEST(long_text_cannot_be_multiplied_without_bound),
    TEST(every_spelling_reads_the_same),
    TEST(presets_have_their_figures),
    CU_TEST_INFO_NULL,
};
