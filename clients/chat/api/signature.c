#include "clients/chat/api/signature.h"

#include <openssl/crypto.h>

#include "base/clock.h"

#define TIME_DIGITS_MAX 15
#define WINDOW_SECONDS 300

bool time_is_fresh(const char *seconds)
{
    size_t digits = strspn(seconds, "0123456789");

    if (digits == 0 || digits > TIME_DIGITS_MAX || seconds[digits] != '\0')
        return false;
    return llabs(strtoll(seconds, NULL, 10) - clock_calendar_ms() / SECOND_MS) <= WINDOW_SECONDS;
}

bool signatures_match(const char *given, const char *expected)
{
    return strlen(given) == strlen(expected) &&
           CRYPTO_memcmp(given, expected, strlen(expected)) == 0;
}

Bytes bytes_prefix(const char *prefix, Bytes content, struct arena *arena)
{
    uint8_t *whole = arena_take(arena, strlen(prefix) + content.len + 1);

    memcpy(stpcpy((char *)whole, prefix), content.data, content.len);
    return bytes_of(whole, strlen(prefix) + content.len);
}
