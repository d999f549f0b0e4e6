#include "workers/launcher/operations/expression.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <errno.h>
#include <pcre2.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

struct expression {
    pcre2_code *code;
    pcre2_match_data *match;
};

/* Translates GNU grep's \< and \>, which PCRE2 would treat as plain characters. */
static const char *word_edges_translate(const char *pattern, struct arena *arena)
{
    char *translated = arena_take(arena, strlen(pattern) * strlen("[[:<:]]") + 1);
    char *end = translated;
    bool is_in_class = false;

    for (; *pattern != '\0'; pattern++) {
        if (!is_in_class &&
            (text_starts_with(pattern, "\\<") || text_starts_with(pattern, "\\>"))) {
            end = stpcpy(end, *++pattern == '<' ? "[[:<:]]" : "[[:>:]]");
            continue;
        }
        is_in_class = *pattern == '[' || (is_in_class && *pattern != ']');
        *end++ = *pattern;
        if (*pattern == '\\' && pattern[1] != '\0')
            *end++ = *++pattern;
    }
    return translated;
}

struct expression *expression_new(const PbGrepRequest *request, char *problem, size_t problem_size)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *pattern =
        request->literal ? request->pattern : word_edges_translate(request->pattern, arena);
    uint32_t options = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF |
                       (request->literal ? PCRE2_LITERAL : PCRE2_UCP) |
                       (request->ignore_case ? PCRE2_CASELESS : 0);
    pcre2_compile_context *context = memory_require(pcre2_compile_context_create(NULL));
    PCRE2_SIZE offset = 0;
    int failure = 0;

    /* So that "$" matches before the carriage return of a Windows line. */
    pcre2_set_newline(context, PCRE2_NEWLINE_ANYCRLF);
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &failure,
                                     &offset, context);
    pcre2_compile_context_free(context);
    if (code == NULL) {
        pcre2_get_error_message(failure, (PCRE2_UCHAR *)problem, problem_size);
        return NULL;
    }

    struct expression *expression = memory_new(sizeof(*expression));
    *expression = (struct expression){code, memory_require(pcre2_match_data_create(1, NULL))};
    return expression;
}

void expression_free(struct expression *expression)
{
    if (expression == NULL)
        return;
    pcre2_match_data_free(expression->match);
    pcre2_code_free(expression->code);
    free(expression);
}

int expression_search(struct expression *expression, const char *line)
{
    int outcome = pcre2_match(expression->code, (PCRE2_SPTR)line, PCRE2_ZERO_TERMINATED, 0, 0,
                              expression->match, NULL);

    return outcome >= 0 ? 1 : outcome == PCRE2_ERROR_NOMATCH ? 0 : -E2BIG;
}
