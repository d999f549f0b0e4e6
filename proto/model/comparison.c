#include "proto/model/comparison.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define NUMBER_LENGTH_MAX 400
/* A long double holds every integer of this many digits exactly. */
#define INTEGER_LENGTH_MAX 18
/* This allowance keeps floating-point rounding from failing a difference that equals the tolerance
 * exactly. */
#define ROUNDING_ALLOWANCE (1 + 1e-9)
/* A message shows this many bytes of the line before a difference, and this many in all. */
#define CONTEXT_BYTES 30
#define EXCERPT_BYTES 80

/* These hold what is left to compare. After a mismatch, they start where it is. */
struct rests {
    Bytes actual;
    Bytes expected;
};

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
static bool number_read(Bytes token, long double *ret_number, bool *ret_is_integer)
{
    char text[NUMBER_LENGTH_MAX + 1];
    char *end = NULL;

    if (token.len == 0 || token.len > NUMBER_LENGTH_MAX)
        return false;
    *(char *)mempcpy(text, token.data, token.len) = '\0';
    *ret_number = strtold(text, &end);
    *ret_is_integer = strpbrk(text, ".eE") == NULL;
    return strspn(text, "0123456789+-.eE") == token.len && *end == '\0' &&
           isfinite((double)*ret_number);
}

/* An expected integer is probably exact, such as a count or a remainder. So a relative tolerance
 * never reaches as far as another integer. */
static bool numbers_match(const PbJob *job, Bytes actual, Bytes expected)
{
    long double got = 0;
    long double wanted = 0;
    bool is_integer = false;

    if (!number_read(actual, &got, &is_integer) || !number_read(expected, &wanted, &is_integer) ||
        (is_integer && expected.len > INTEGER_LENGTH_MAX))
        return false;

    long double difference = fabsl(got - wanted);
    return difference <= MAX(job->float_tolerance, job->absolute_tolerance) * ROUNDING_ALLOWANCE ||
           (difference <= job->float_tolerance * fabsl(wanted) * ROUNDING_ALLOWANCE &&
            (!is_integer || difference < 0.5));
}

/* Skips the bytes that match, and returns whether that was all of them. */
static bool bytes_match(const PbJob *job, struct rests *rests)
{
    size_t size = MIN(rests->actual.len, rests->expected.len);
    const uint8_t *actual = rests->actual.data;
    const uint8_t *expected = rests->expected.data;
    size_t same = 0;

    while (same < size && (actual[same] == expected[same] ||
                           (job->ignore_case && tolower(actual[same]) == tolower(expected[same]))))
        same++;
    front_take(&rests->actual, same);
    front_take(&rests->expected, same);
    return rests->actual.len + rests->expected.len == 0;
}

static bool tokens_match(const PbJob *job, struct rests *rests, bool spaces_count)
{
    bool has_tolerance = job->float_tolerance > 0 || job->absolute_tolerance > 0;

    while (rests->actual.len > 0 || rests->expected.len > 0) {
        bool have_same_spaces =
            bytes_equal(run_take(&rests->actual, true), run_take(&rests->expected, true));
        struct rests whole = {run_take(&rests->actual, false), run_take(&rests->expected, false)};
        struct rests tokens = whole;

        if ((spaces_count && !have_same_spaces) ||
            !(bytes_match(job, &tokens) ||
              (has_tolerance && numbers_match(job, whole.actual, whole.expected)))) {
            *rests = tokens;
            return false;
        }
    }
    return true;
}

static bool lines_match(const PbJob *job, struct rests *rests)
{
    *rests = (struct rests){end_trim(rests->actual), end_trim(rests->expected)};
    while (rests->actual.len > 0 && rests->expected.len > 0) {
        struct rests lines = {line_take(&rests->actual), line_take(&rests->expected)};

        if (!tokens_match(job, &lines, true)) {
            *rests = lines;
            return false;
        }
    }
    if (rests->actual.len + rests->expected.len == 0)
        return true;

    /* One text has ended. The other is shown from its next word. */
    run_take(&rests->actual, true);
    run_take(&rests->expected, true);
    return false;
}

/* Quotes the line around a position, with control characters made visible. */
static char *excerpt_of(Bytes text, size_t at, struct arena *arena)
{
    size_t start = at;
    size_t end = at;
    const char *quoted = "";

    while (start > 0 && text.data[start - 1] != '\n' && at - start < CONTEXT_BYTES)
        start--;
    while (start < at && (text.data[start] & 0xc0) == 0x80)
        start++;
    while (end < text.len && text.data[end] != '\n' && end - start < EXCERPT_BYTES)
        end++;

    bool goes_on = end < text.len && text.data[end] != '\n';
    size_t size = goes_on ? text_whole_length(text.data + start, end - start) : end - start;
    /* A line break is shown only if it is the very place of the difference. */
    size += end == at && end < text.len;
    for (const char *next = text_from_bytes(arena, text.data + start, size); *next != '\0';
         next++) {
        const char *name = *next == '\n' ? "n" : *next == '\r' ? "r" : *next == '\t' ? "t" : "?";

        quoted = iscntrl((unsigned char)*next) ? arena_format(arena, "%s\\%s", quoted, name)
                                               : arena_format(arena, "%s%c", quoted, *next);
    }
    return arena_format(arena, "%s\"%s\"%s", start > 0 && text.data[start - 1] != '\n' ? "..." : "",
                        quoted, goes_on ? "..." : "");
}

static char *difference_describe(Bytes actual, Bytes expected, const struct rests *rests,
                                 bool is_exact, struct arena *arena)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    size_t actual_at = (size_t)(rests->actual.data - actual.data);
    size_t expected_at = (size_t)(rests->expected.data - expected.data);
    size_t line = 1;

    if (!is_exact) {
        actual = end_trim(actual);
        expected = end_trim(expected);
    }

    /* A text has ended if nothing is left of it, and the other has gone on to a new word. */
    bool output_has_ended = actual_at >= actual.len && rests->actual.len == 0 &&
                            (expected_at == 0 || byte_is_space(expected.data[expected_at - 1]));
    bool expected_has_ended = expected_at >= expected.len && rests->expected.len == 0 &&
                              (actual_at == 0 || byte_is_space(actual.data[actual_at - 1]));
    Bytes counted =
        output_has_ended ? bytes_of(expected.data, expected_at) : bytes_of(actual.data, actual_at);

    for (size_t i = 0; i < counted.len; i++)
        line += counted.data[i] == '\n';
    return arena_format(arena, "Line %zu: expected %s, but got %s.", line,
                        expected_has_ended
                            ? "the end of the output"
                            : excerpt_of(expected, MIN(expected_at, expected.len), scratch),
                        output_has_ended ? "the end of the output"
                                         : excerpt_of(actual, MIN(actual_at, actual.len), scratch));
}

char *comparison_find_difference(const PbJob *job, Bytes actual, Bytes expected,
                                 struct arena *arena)
{
    if (bytes_equal(actual, expected))
        return NULL;

    /* A byte-order mark comes from the way that the expected output was saved. */
    if (text_mark_length(actual.data, actual.len) == 0)
        front_take(&expected, text_mark_length(expected.data, expected.len));

    struct rests rests = {actual, expected};
    bool is_exact = text_equal(job->compare, COMPARE_EXACT);
    bool passes = is_exact                                   ? bytes_match(job, &rests)
                  : text_equal(job->compare, COMPARE_TOKENS) ? tokens_match(job, &rests, false)
                                                             : lines_match(job, &rests);
    return passes ? NULL : difference_describe(actual, expected, &rests, is_exact, arena);
}
