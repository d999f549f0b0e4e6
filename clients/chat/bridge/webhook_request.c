#include <event2/http.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "clients/chat/bridge/vendor.h"

#define TIME_DIGITS_MAX 15

const char *webhook_request_header(const struct webhook_request *webhook, const char *name)
{
    return text_or_empty(evhttp_find_header(webhook->headers, name));
}

bool time_is_fresh(const char *text, int64_t unit_ms, int64_t window_ms)
{
    size_t digits = strspn(text, "0123456789");

    if (digits == 0 || digits > TIME_DIGITS_MAX || text[digits] != '\0')
        return false;
    return llabs(strtoll(text, NULL, 10) - clock_calendar_ms() / unit_ms) <= window_ms / unit_ms;
}

bool signatures_match(const char *given, const char *expected)
{
    return strlen(given) == strlen(expected) &&
           CRYPTO_memcmp(given, expected, strlen(expected)) == 0;
}

Bytes hmac_sha256(const char *secret, Bytes prefix, Bytes content, struct arena *arena)
{
    uint8_t *whole = arena_take(arena, prefix.len + content.len + 1);
    uint8_t *digest = arena_take(arena, EVP_MAX_MD_SIZE);
    unsigned size = 0;

    memcpy(mempcpy(whole, prefix.data, prefix.len), content.data, content.len);
    memory_require(HMAC(EVP_sha256(), secret, (int)strlen(secret), whole, prefix.len + content.len,
                        digest, &size));
    return bytes_of(digest, size);
}

json_t *json_from_bytes(Bytes bytes)
{
    struct error unused;
    json_t *tree = NULL;

    return bytes.len > 0 && json_parse((const char *)bytes.data, bytes.len, &tree, &unused) == 0
               ? tree
               : NULL;
}

json_t *json_at(const json_t *tree, const char *path)
{
    size_t length = strcspn(path, ".");

    for (; path[length] != '\0'; length = strcspn(path, ".")) {
        tree = json_object_getn(tree, path, length);
        path += length + 1;
    }
    return json_object_get(tree, path);
}

const char *json_text_at(const json_t *tree, const char *path)
{
    return text_or_empty(json_string_value(json_at(tree, path)));
}

char *webhook_request_text(const struct webhook_request *webhook, const json_t *tree,
                           const char *path)
{
    return arena_string(webhook->arena, json_text_at(tree, path));
}

void webhook_request_add_attachment(struct webhook_request *webhook, const char *name,
                                    const char *handle)
{
    size_t at = webhook->event.attachment_count++;

    if (at < ATTACHMENTS_MAX)
        webhook->event.attachments[at] = (struct attachment){name, handle};
}

char *json_to_text(json_t *tree, struct arena *arena)
{
    AUTO_FREE char *text = json_encode_tree(tree);

    json_decref(tree);
    return arena_string(arena, text);
}

char *text_replace(const char *text, const char *const *pairs, struct arena *arena)
{
    AUTO_FREE char *replaced = NULL;
    size_t size = 0;
    FILE *output = memory_require(open_memstream(&replaced, &size));

    while (*text != '\0') {
        const char *const *pair = pairs;

        while (*pair != NULL && !text_starts_with(text, *pair))
            pair += 2;
        if (*pair != NULL)
            fputs(pair[1], output);
        else
            fputc(*text, output);
        text += *pair != NULL ? strlen(*pair) : 1;
    }
    fclose(output);
    return arena_copy(arena, replaced, size);
}

char *url_escape(const char *text, struct arena *arena)
{
    AUTO_FREE char *escaped = memory_require(evhttp_uriencode(text, -1, false));

    return arena_string(arena, escaped);
}
