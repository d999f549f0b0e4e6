/* The input is a line that names a vendor, and then a request's body. The body is sent once as it
 * is, and once as that vendor would send it, since no mutation could make a signature. After any
 * other first line comes a message as a person typed it. */
#include <event2/http.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "authz/config/load.h"
#include "authz/policy/languages.h"
#include "base/clock.h"
#include "clients/chat/bridge/chat_command.h"
#include "clients/chat/bridge/seen_events.h"
#include "clients/chat/vendors/dingtalk.h"
#include "clients/chat/vendors/feishu.h"
#include "clients/chat/vendors/slack.h"
#include "proto/codec/base64.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "secret"
#define HOOKS_URL "https://hooks.example.com"
#define BLOCK_BYTES 16

/* Gives the body to send. */
typedef Bytes signer(Bytes body, struct evkeyvalq *headers, struct arena *arena);

static char *seconds_now(struct arena *arena)
{
    return arena_format(arena, "%lld", (long long)clock_calendar_ms() / SECOND_MS);
}

static Bytes slack_sign(Bytes body, struct evkeyvalq *headers, struct arena *arena)
{
    const char *time = seconds_now(arena);

    evhttp_add_header(headers, "X-Slack-Request-Timestamp", time);
    evhttp_add_header(headers, "X-Slack-Signature", slack_signature(SECRET, time, body, arena));
    return body;
}

static Bytes feishu_seal(Bytes plain, struct arena *arena)
{
    uint8_t *sealed = arena_take(arena, BLOCK_BYTES + plain.len + BLOCK_BYTES);
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    uint8_t key[SHA256_DIGEST_LENGTH];
    int size = 0;
    int last_size = 0;

    SHA256((const uint8_t *)SECRET, strlen(SECRET), key);
    REQUIRE(EVP_EncryptInit_ex(cipher, EVP_aes_256_cbc(), NULL, key, sealed) &&
            EVP_EncryptUpdate(cipher, sealed + BLOCK_BYTES, &size, plain.data, (int)plain.len) &&
            EVP_EncryptFinal_ex(cipher, sealed + BLOCK_BYTES + size, &last_size));
    EVP_CIPHER_CTX_free(cipher);
    return bytes_of(sealed, BLOCK_BYTES + (size_t)size + (size_t)last_size);
}

static Bytes feishu_sign(Bytes plain, struct evkeyvalq *headers, struct arena *arena)
{
    const char *time = seconds_now(arena);
    const char *text = arena_format(arena, "{\"encrypt\": \"%s\"}",
                                    base64_encode(arena, feishu_seal(plain, arena)));
    Bytes body = bytes_of(text, strlen(text));

    evhttp_add_header(headers, "X-Lark-Request-Timestamp", time);
    evhttp_add_header(headers, "X-Lark-Signature", feishu_signature(SECRET, time, "", body, arena));
    return body;
}

/* A time is good for only one body, so bodies are spread over the next minute. */
static Bytes dingtalk_sign(Bytes body, struct evkeyvalq *headers, struct arena *arena)
{
    char digest[DIGEST_TEXT_SIZE];
    long long offset_ms = strtol(arena_copy(arena, digest_of(body, digest), 4), NULL, 16);
    const char *time = arena_format(arena, "%lld", clock_calendar_ms() + offset_ms);

    evhttp_add_header(headers, "timestamp", time);
    evhttp_add_header(headers, "sign", dingtalk_signature(SECRET, time, arena));
    return body;
}

static struct bridge *bridge_get(void)
{
    static struct bridge bridge;
    struct policy *policy = NULL;
    struct error error;

    if (bridge.policy == NULL) {
        REQUIRE(policy_load(NULL, &policy, &error) == 0);
        bridge = (struct bridge){.policy = policy, .seen = seen_events_new()};
    }
    return &bridge;
}

static void require_text(const char *text)
{
    REQUIRE(text != NULL && text_is_valid(text, strlen(text)));
}

/* Nothing is run, or decided, that the person did not write. */
static void chat_command_check(const char *text, struct arena *arena)
{
    const struct policy *policy = bridge_get()->policy;
    struct chat_command command = chat_command_parse(text, policy, arena);
    const char *const parts[] = {command.profile, command.code, command.job_id, command.reason};

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        require_text(parts[i]);
        REQUIRE(strstr(text, parts[i]) != NULL);
    }
    REQUIRE(text_is_empty(command.language) || languages_find(policy, command.language) != NULL);
    REQUIRE(command.kind != CHAT_COMMAND_RUN || !text_is_empty(command.code));
}

static void event_check(const struct chat_event *event, struct arena *arena)
{
    const char *const parts[] = {event->id,    event->user,   event->channel,  event->text,
                                 event->group, event->thread, event->reply_url};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        require_text(parts[i]);
    for (size_t i = 0; i < event->attachment_count && i < ATTACHMENTS_MAX; i++) {
        require_text(event->attachments[i].name);
        require_text(event->attachments[i].handle);
    }
    REQUIRE(text_is_empty(event->reply_url) || text_starts_with(event->reply_url, HOOKS_URL "/"));
    chat_command_check(event->text, arena);
}

static struct chat_event deliver(const struct vendor *vendor, signer *sign, Bytes body,
                                 struct arena *arena)
{
    struct tenant tenant = {vendor, bridge_get(), .request_secret = SECRET, .hooks_url = HOOKS_URL};
    struct evkeyvalq headers = TAILQ_HEAD_INITIALIZER(headers);
    struct webhook_request webhook = {
        .tenant = &tenant,
        .arena = arena,
        .headers = &headers,
        .body = bytes_copy(arena, sign != NULL ? sign(body, &headers, arena) : body),
        .event = {"", "", "", "", .group = "", .thread = "", .reply_url = ""},
    };

    vendor->receive(&webhook);
    evhttp_clear_headers(&headers);
    if (webhook.answer != NULL)
        require_text(webhook.answer);
    return webhook.event;
}

void fuzz_one(Bytes input, struct arena *arena)
{
    static const struct {
        const struct vendor *vendor;
        signer *sign;
    } senders[] = {
        {&slack_vendor, slack_sign},
        {&feishu_vendor, feishu_sign},
        {&dingtalk_vendor, dingtalk_sign},
    };
    const char *name = input_take_line(&input, arena);

    for (size_t i = 0; i < COUNT_OF(senders); i++) {
        if (!text_equal(name, senders[i].vendor->name))
            continue;

        struct chat_event event = deliver(senders[i].vendor, senders[i].sign, input, arena);
        event_check(&event, arena);
        REQUIRE(text_is_empty(deliver(senders[i].vendor, NULL, input, arena).id));
        return;
    }
    chat_command_check(text_from_bytes(arena, input.data, input.len), arena);
}
