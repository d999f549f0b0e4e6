#include "proto/model/comparison.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "proto/message.h"

#define NUMBER_LENGTH_MAX 400
/* This allowance keeps floating-point rounding from failing a difference that equals the tolerance
 * exactly. */
#define ROUNDING_ALLOWANCE (1 + 1e-9)

static bool byte_is_space(uint8_t byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static Bytes end_trim(Bytes text)
{
    while (text.len > 0 && byte_is_space(text.data[text.len - 1]))
        text.len--;
    return text;
}

static Bytes front_take(Bytes *rest, size_t size)
{
    Bytes front = bytes_of(rest->data, size);

    if (size > 0)
        *rest = bytes_of(rest->data + size, rest->len - size);
    return front;
}

/* Removes and returns the leading run of white space, or of other characters if `of_spaces` is
 * false. */
static Bytes run_take(Bytes *rest, bool of_spaces)
{
    size_t size = 0;

    while (size < rest->len && byte_is_space(rest->data[size]) == of_spaces)
        size++;
    return front_take(rest, size);
}

static Bytes line_take(Bytes *rest)
{
    const uint8_t *newline = memchr(rest->data, '\n', rest->len);

    return end_trim(
        front_take(rest, newline != NULL ? (size_t)(newline - rest->data) + 1 : rest->len));
}

/* Parses a plain decimal number. Tokens such as "nan", "inf" and "0x10" do not count as numbers. */
static bool number_read(Bytes token, double *ret_number)
{
    char text[NUMBER_LENGTH_MAX + 1];
    char *end = NULL;

    if (token.len == 0 || token.len > NUMBER_LENGTH_MAX)
        return false;
    *(char *)mempcpy(text, token.data, token.len) = '\0';
    *ret_number = strtod(text, &end);
    return strspn(text, "0123456789+-.eE") == token.len && *end == '\0' && isfinite(*ret_number);
}

static bool tokens_match(Bytes actual, Bytes expected, double tolerance)
{
    double got = 0;
    double wanted = 0;

    if (bytes_equal(actual, expected))
        return true;
    return tolerance > 0 && number_read(actual, &got) && number_read(expected, &wanted) &&
           fabs(got - wanted) <= tolerance * MAX(1, fabs(wanted)) * ROUNDING_ALLOWANCE;
}

static bool texts_match(Bytes actual, Bytes expected, double tolerance, bool spaces_count)
{
    while (actual.len > 0 || expected.len > 0) {
        bool have_same_spaces = bytes_equal(run_take(&actual, true), run_take(&expected, true));

        if ((spaces_count && !have_same_spaces) ||
            !tokens_match(run_take(&actual, false), run_take(&expected, false), tolerance))
            return false;
    }
    return true;
}

bool comparison_passes(const char *way, double tolerance, Bytes actual, Bytes expected)
{
    if (bytes_equal(actual, expected))
        return true;

    /* A byte-order mark comes from the way that the expected output was saved. */
    if (text_mark_length(actual.data, actual.len) == 0)
        front_take(&expected, text_mark_length(expected.data, expected.len));
    if (text_equal(way, COMPARE_EXACT))
        return bytes_equal(actual, expected);
    if (text_equal(way, COMPARE_TOKENS))
        return texts_match(actual, expected, tolerance, false);

    actual = end_trim(actual);
    expected = end_trim(expected);
    while (actual.len > 0 && expected.len > 0)
        if (!texts_match(line_take(&actual), line_take(&expected), tolerance, true))
            return false;
    return actual.len == 0 && expected.len == 0;
}
