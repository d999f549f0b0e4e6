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
        struct wish wish;
    } rows[] = {
        {"/run python print(1)", {WISH_RUN, "", "python", "print(1)"}},

        {"print(1)\n", {WISH_RUN, "", "", "print(1)"}},
        {"c = 1", {WISH_RUN, "", "", "c = 1"}},
        {"help(len)", {WISH_RUN, "", "", "help(len)"}},
        {"reset = 1", {WISH_RUN, "", "", "reset = 1"}},
        {"SH `ls -l`", {WISH_RUN, "", "bash", "ls -l"}},
        {"bash `a` `b`", {WISH_RUN, "", "bash", "`a` `b`"}},
        {"```js\nf()\n``` thanks", {WISH_RUN, "", "javascript", "f()\n"}},
        {"```\n  x\n```", {WISH_RUN, "", "", "  x\n"}},
        {"bash```go build```", {WISH_RUN, "", "bash", "go build"}},
        {"```x\ny", {WISH_RUN, "", "", "x\ny"}},
        {"--profile big py 1", {WISH_RUN, "big", "python", "1"}},
        {"py \xe2\x80\x94profile big 1", {WISH_RUN, "big", "python", "1"}},
        {"Help ", {WISH_HELP, "", "", ""}},
        {"reset --profile=big", {WISH_RESET, "big", "", ""}},
        {"cancel", {WISH_CANCEL, "", "", ""}},
        {"reject j_1 not today", {WISH_REJECT, "", "", ""}},
        {"python ``` ```", {WISH_NOTHING, "", "python", " "}},
    };
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO(policy_free) struct policy *policy = NULL;
    struct error error;

    CU_ASSERT_FATAL(policy_load(NULL, &policy, &error) == 0);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct wish wish = wish_parse(rows[i].text, policy, arena);

        CHECK(wish.kind == rows[i].wish.kind && text_equal(wish.profile, rows[i].wish.profile) &&
                  text_equal(wish.language, rows[i].wish.language) &&
                  text_equal(wish.code, rows[i].wish.code),
              "%s", rows[i].text);
    }
}

static void an_excerpt_is_cut_between_characters(void)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct scroll scroll = {0};

    for (int i = 0; i < 3000; i++)
        scroll_add(&scroll, text_bytes("\xf0\x9f\x98\x80"));
    for (size_t size = 0; size < 40; size++) {
        const char *excerpt = scroll_excerpt(&scroll, size, arena);
        size_t shown = size / 2 / 4 * 4 * 2;

        CHECK(strstr(excerpt, "\xef\xbf\xbd") == NULL &&
                  strstr(excerpt, arena_format(arena, " %zu bytes", 12000 - shown)) != NULL,
              "%zu", size);
    }
    scroll_clear(&scroll);
}

CU_TestInfo chat_tests[] = {
    TEST(signatures_and_the_cipher_give_the_known_answers),
    TEST(what_people_type_is_understood),
    TEST(an_excerpt_is_cut_between_characters),
    CU_TEST_INFO_NULL,
};
