#include "base/identifier.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/clock.h"

#define TIME_CHARACTERS (IDENTIFIER_TIME_END - 2)
#define RANDOM_CHARACTERS 16

static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";

void identifier_random(char *text, size_t size)
{
    size_t filled = 0;

    while (filled < size) {
        ssize_t got = getrandom(text + filled, size - filled, 0);
        if (got < 0 && errno != EINTR)
            abort();
        if (got > 0)
            filled += (size_t)got;
    }
    for (size_t i = 0; i + 1 < size; i++)
        text[i] = alphabet[(unsigned char)text[i] % 32];
    text[size - 1] = '\0';
}

void identifier_new(char kind, char text[IDENTIFIER_SIZE])
{
    int64_t now_ms = clock_calendar_ms();

    *text++ = kind;
    *text++ = '_';
    for (int i = TIME_CHARACTERS - 1; i >= 0; i--)
        *text++ = alphabet[(now_ms >> (5 * i)) % 32];
    identifier_random(text, RANDOM_CHARACTERS + 1);
}
