#include "authz/config/load.h"
#include "clients/chat/api/fragments.h"
#include "clients/chat/bridge/chat_command.h"
#include "clients/chat/bridge/html_table.h"
#include "clients/chat/bridge/output_buffer.h"
#include "clients/chat/vendors/feishu.h"
#include "clients/chat/vendors/slack.h"
#include "tests/unit/unit.h"

#define SEALED                                                                                     \
    "AAECAwQFBgcICQoLDA0OD1dvVsa+8nUTKNw4GOVfeDgz9i9ERZJStG1MCQcohh3Jc64E57HwTHXcsIUGWx+I5uC7AWJd" \
    "auT2DEaMOXIM2yo="

static Bytes text_bytes(const char *text)
{
    return bytes_of(text, strlen(text));
}

static void signatures_and_the_cipher_give_the_known_answers(void)
{
    AUTO_ARENA struct arena *arena = arena_new();

    CU_ASSERT_STRING_EQUAL(slack_signature("test-secret", "1700000000",
                                           text_bytes("command=%2Frun&text=echo+hi&user_id=U1"),
                                           arena),
                           "v0=d5bd908d888b51a3c54b90070d48e6af7f7a76d8fc5fe0caa97f9aad55fe7e19");
    CU_ASSERT(bytes_equal(
        feishu_decrypt("test-key", SEALED, arena),
        text_bytes("{\"type\":\"url_verification\",\"challenge\":\"c1\",\"token\":\"t1\"}")));
    CU_ASSERT_EQUAL(feishu_decrypt("other-key", SEALED, arena).len, 0);
    CU_ASSERT_STRING_EQUAL(feishu_signature("test-key", "1700000000", "n1",
                                            text_bytes("{\"encrypt\":\"" SEALED "\"}"), arena),
                           "17272352f56534580b876b2f38c01e593fe60466a4d8477a48c02533d4ffe474");
}

static void what_people_type_is_understood(void)
{
    static const struct {
        const char *text;
        struct chat_command command;
        bool has_markdown_fences;
    } rows[] = {
        {"/run python print(1)", {CHAT_COMMAND_RUN, "", "python", "print(1)"}},

        {"print(1)\n", {CHAT_COMMAND_RUN, "", "", "print(1)"}},
        {"c = 1", {CHAT_COMMAND_RUN, "", "", "c = 1"}},
        {"help(len)", {CHAT_COMMAND_RUN, "", "", "help(len)"}},
        {"reset = 1", {CHAT_COMMAND_RUN, "", "", "reset = 1"}},
        {"SH `ls -l`", {CHAT_COMMAND_RUN, "", "bash", "ls -l"}},
        {"bash `a` `b`", {CHAT_COMMAND_RUN, "", "bash", "`a` `b`"}},
        {"```js\nf()\n``` thanks", {CHAT_COMMAND_RUN, "", "javascript", "f()\n"}},
        {"```\n  x\n```", {CHAT_COMMAND_RUN, "", "", "  x\n"}},
        {"bash```go build```", {CHAT_COMMAND_RUN, "", "bash", "go build"}},
        {"```x\ny", {CHAT_COMMAND_RUN, "", "", "x\ny"}},
        {"--profile big py 1", {CHAT_COMMAND_RUN, "big", "python", "1"}},
        {"py \xe2\x80\x94profile big 1", {CHAT_COMMAND_RUN, "big", "python", "1"}},
        {"```HASKELL\ny", {CHAT_COMMAND_RUN, "", "haskell", "y"}, true},
        {"sh ```PLAIN_TEXT\ny```", {CHAT_COMMAND_RUN, "", "bash", "y"}, true},
        {"```f()\ny", {CHAT_COMMAND_RUN, "", "", "f()\ny"}, true},
        {"get out/a b.csv ", {CHAT_COMMAND_GET, "", "", "", .path = "out/a b.csv"}},
        {"Get --profile big `a=1`", {CHAT_COMMAND_GET, "big", "", "", .path = "a=1"}},
        {"get += 1", {CHAT_COMMAND_RUN, "", "", "get += 1"}},
        {"get (1)", {CHAT_COMMAND_RUN, "", "", "get (1)"}},
        {"get", {CHAT_COMMAND_RUN, "", "", "get"}},
        {"Help ", {CHAT_COMMAND_HELP, "", "", ""}},
        {"reset --profile=big", {CHAT_COMMAND_RESET, "big", "", ""}},
        {"cancel", {CHAT_COMMAND_CANCEL, "", "", ""}},
        {"reject j_1 not today", {CHAT_COMMAND_REJECT, "", "", ""}},
        {"python ``` ```", {CHAT_COMMAND_NOTHING, "", "python", " "}},
    };
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO(policy_free) struct policy *policy = NULL;
    struct error error;

    CU_ASSERT_FATAL(policy_load(NULL, &policy, &error) == 0);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct chat_command command =
            chat_command_parse(rows[i].text, policy, rows[i].has_markdown_fences, arena);

        CHECK(command.kind == rows[i].command.kind &&
                  text_equal(command.profile, rows[i].command.profile) &&
                  text_equal(command.language, rows[i].command.language) &&
                  text_equal(command.code, rows[i].command.code) &&
                  text_equal(command.path, text_or_empty(rows[i].command.path)),
              "%s", rows[i].text);
    }
}

static void an_excerpt_is_cut_between_characters(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct output_buffer buffer = {0};

    for (int i = 0; i < 3000; i++)
        output_buffer_add(&buffer, text_bytes("\xf0\x9f\x98\x80"));
    for (size_t size = 0; size < 40; size++) {
        const char *excerpt = output_buffer_excerpt(&buffer, size, arena);
        size_t shown = size / 2 / 4 * 4 * 2;

        CHECK(strstr(excerpt, "\xef\xbf\xbd") == NULL &&
                  strstr(excerpt, arena_format(arena, " %zu bytes", 12000 - shown)) != NULL,
              "%zu", size);
    }
    output_buffer_clear(&buffer);
}

static void a_table_has_aligned_columns(void)
{
    static const char *const rows[][2] = {
        {"<style>td {}</style><table><tr><th></th><th>a &lt; b</th><tr><th>\xe6\x97\xa5</th><td>\n "
         "10 </td></table><p>1 row</p>",
         "   | a < b\n\xe6\x97\xa5 |    10\n1 row"},
        {"<TABLE><tr><th rowspan=\"2\">k<th colspan='2'>w<tr><td>x<td><b>y</b><br>z</TABLE>",
         "k | w | \n  | x | y z\n"},
        {"<p>no table</p>"},
        {"<table><tr><td><table><tr><td>nested"},
        {"<table><tr><td colspan=65>wide"},
    };
    AUTO_ARENA struct arena *arena = arena_new();

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *text = html_table_to_text(rows[i][0], arena);

        CHECK(rows[i][1] == NULL ? text == NULL : text != NULL && text_equal(text, rows[i][1]),
              "%s", rows[i][0]);
    }
}

static void fragments_are_joined_in_any_order_and_within_bounds(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct fragments *fragments = fragments_new();
    Bytes large = bytes_of(arena_take(arena, MIB), MIB);

    CU_ASSERT_PTR_NULL(fragments_add(fragments, "m", 1, 2, text_bytes("b"), arena).data);
    CU_ASSERT_PTR_NULL(fragments_add(fragments, "m", 1, 2, text_bytes("b"), arena).data);
    CU_ASSERT_PTR_NULL(fragments_add(fragments, "m", 2, 2, text_bytes("c"), arena).data);
    CU_ASSERT_PTR_NULL(fragments_add(fragments, "other", 0, 2, large, arena).data);
    CU_ASSERT_PTR_NULL(fragments_add(fragments, "other", 1, 2, text_bytes("x"), arena).data);
    CU_ASSERT(
        bytes_equal(fragments_add(fragments, "m", 0, 2, text_bytes("a"), arena), text_bytes("ab")));
    fragments_free(fragments);
}

CU_TestInfo chat_tests[] = {
    TEST(a_table_has_aligned_columns),
    TEST(fragments_are_joined_in_any_order_and_within_bounds),
    TEST(signatures_and_the_cipher_give_the_known_answers),
    TEST(what_people_type_is_understood),
    TEST(an_excerpt_is_cut_between_characters),
    CU_TEST_INFO_NULL,
};
