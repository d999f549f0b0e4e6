#include "authz/config/load.h"
#include "clients/chat/bridge/chat_command.h"
#include "clients/chat/bridge/output_buffer.h"
#include "clients/chat/vendors/dingtalk.h"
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
    CU_ASSERT_STRING_EQUAL(dingtalk_signature("test-secret", "1700000000000", arena),
                           "BYMqUCZnSqbfPf1GCfZftO7Rg2g6P+Rp3/4+bLNtSGA=");
}

static void what_people_type_is_understood(void)
{
    static const struct {
        const char *text;
        struct chat_command command;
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
        struct chat_command command = chat_command_parse(rows[i].text, policy, arena);

        CHECK(command.kind == rows[i].command.kind &&
                  text_equal(command.profile, rows[i].command.profile) &&
                  text_equal(command.language, rows[i].command.language) &&
                  text_equal(command.code, rows[i].command.code),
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

CU_TestInfo chat_tests[] = {
    TEST(signatures_and_the_cipher_give_the_known_answers),
    TEST(what_people_type_is_understood),
    TEST(an_excerpt_is_cut_between_characters),
    CU_TEST_INFO_NULL,
};
