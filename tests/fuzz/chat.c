/* The input is a line that names a vendor, and then a request's body. The body is sent as a
 * WebSocket's message, as an unsigned webhook, and as that vendor would sign it, since no mutation
 * could make a signature. After any other first line comes a message as a person typed it, or a
 * cell's HTML. */
#include <event2/http.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "authz/config/load.h"
#include "authz/policy/languages.h"
#include "base/clock.h"
#include "clients/chat/api/fragments.h"
#include "clients/chat/bridge/chat_command.h"
#include "clients/chat/bridge/html_table.h"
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

static const struct policy *policy_get(void)
{
    static struct policy *policy;
    struct error error;

    if (policy == NULL)
        REQUIRE(policy_load(NULL, &policy, &error) == 0);
    return policy;
}

static void require_text(const char *text)
{
    REQUIRE(text != NULL && text_is_valid(text, strlen(text)));
}

/* Nothing is run, or decided, that the person did not write. */
static void chat_command_check(const char *text, struct arena *arena)
{
    const struct policy *policy = policy_get();
    struct chat_command command = chat_command_parse(text, policy, false, arena);
    const char *const parts[] = {command.profile, command.code, command.job_id, command.reason,
                                 command.path};

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        require_text(parts[i]);
        REQUIRE(strstr(text, parts[i]) != NULL);
    }
    REQUIRE(text_is_empty(command.language) || languages_find(policy, command.language) != NULL);
    REQUIRE(command.kind != CHAT_COMMAND_RUN || !text_is_empty(command.code));
}

static void event_check(const PbChatEvent *event, struct arena *arena)
{
    const char *const parts[] = {event->id,           event->user,   event->channel,  event->text,
                                 event->organization, event->thread, event->reply_url};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        require_text(parts[i]);
    REQUIRE(event->n_attachments <= ATTACHMENTS_MAX);
    for (size_t i = 0; i < event->n_attachments; i++) {
        require_text(event->attachments[i]->name);
        require_text(event->attachments[i]->handle);
    }
    REQUIRE(text_is_empty(event->reply_url) || text_starts_with(event->reply_url, HOOKS_URL "/"));
    chat_command_check(event->text, arena);
}

/* Delivers a webhook if there are headers, and otherwise a WebSocket's message. Returns whether it
 * held an event. */
static bool deliver(const struct vendor *vendor, struct evkeyvalq *headers, Bytes body,
                    struct arena *arena)
{
    struct tenant tenant = {
        vendor,          .webhook_secret = SECRET,    .hooks_url = HOOKS_URL, .is_signed_in = true,
        .bot_id = "bot", .fragments = fragments_new()};
    struct inbound *inbound = inbound_new(&tenant, body);
    AUTO_ARENA struct arena *own = inbound->arena;

    inbound->headers = headers;
    if (headers != NULL) {
        vendor->receive_webhook(inbound);
        evhttp_clear_headers(headers);
    } else {
        vendor->receive_frame(inbound);
    }
    fragments_free(tenant.fragments);
    event_check(inbound->event, arena);
    return !text_is_empty(inbound->event->id);
}

void fuzz_one(Bytes input, struct arena *arena)
{
    static const struct {
        const struct vendor *vendor;
        signer *sign;
    } senders[] = {
        {&slack_vendor, slack_sign},
        {&feishu_vendor, feishu_sign},
        {&dingtalk_vendor},
    };
    struct evkeyvalq headers = TAILQ_HEAD_INITIALIZER(headers);
    const char *name = input_take_line(&input, arena);
    const char *text = text_from_bytes(arena, input.data, input.len);

    for (size_t i = 0; i < COUNT_OF(senders); i++) {
        const struct vendor *vendor = senders[i].vendor;

        if (!text_equal(name, vendor->name))
            continue;
        deliver(vendor, NULL, input, arena);
        if (senders[i].sign == NULL)
            return;
        REQUIRE(!deliver(vendor, &headers, input, arena));
        deliver(vendor, &headers, senders[i].sign(input, &headers, arena), arena);
        return;
    }
    chat_command_check(text, arena);
    require_text(text_or_empty(html_table_to_text(text, arena)));
}
