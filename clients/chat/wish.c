#include "clients/chat/wish.h"

#include <ctype.h>
#include <strings.h>

#include "authz/policy/languages.h"
#include "base/text.h"

#define SPACE " \t\r\n"
#define FENCE "```"
#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
    const char *rest;
    const struct policy *policy;
    struct arena *arena;
};

static void space_skip(struct reader *reader)
{
    reader->rest += strspn(reader->rest, SPACE);
    while (text_starts_with(reader->rest, NO_BREAK_SPACE))
        reader->rest +=
            strlen(NO_BREAK_SPACE) + strspn(reader->rest + strlen(NO_BREAK_SPACE), SPACE);
}

static char *word_peek(const struct reader *reader)
{
    return arena_copy(reader->arena, reader->rest, strcspn(reader->rest, SPACE "`"));
}

static char *word_take(struct reader *reader)
{
    char *word = word_peek(reader);

    reader->rest += strlen(word);
    space_skip(reader);
    return word;
}

static bool word_accept(struct reader *reader, const char *wanted)
{
    return strcasecmp(word_peek(reader), wanted) == 0 && word_take(reader) != NULL;
}

/* Some keyboards turn two hyphens into a dash. */
static void profile_read(struct reader *reader, struct wish *wish)
{
    if (text_starts_with(reader->rest, "--profile="))
        wish->profile = word_take(reader) + strlen("--profile=");
    else if (word_accept(reader, "--profile") || word_accept(reader, "\xe2\x80\x94profile"))
        wish->profile = word_take(reader);
}

static const PbLanguage *language_peek(const struct reader *reader)
{
    char *word = word_peek(reader);

    for (char *at = word; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    return languages_find(reader->policy, word);
}

/* In a fence, a word is a language only when it has its line to itself. Words after it are talk. */
static void fence_read(struct reader *reader, struct wish *wish)
{
    reader->rest += strlen(FENCE);

    const PbLanguage *language = language_peek(reader);
    const char *after = reader->rest + strlen(word_peek(reader));
    after += strspn(after, " \r");
    if (*after == '\n' && (language != NULL || text_is_empty(word_peek(reader)))) {
        wish->language = language != NULL ? language->name : wish->language;
        reader->rest = after + 1;
    }

    const char *end = reader->rest + strlen(reader->rest);
    for (const char *at = reader->rest; (at = strstr(at, FENCE)) != NULL; at += strlen(FENCE))
        end = at;
    wish->code = arena_copy(reader->arena, reader->rest, (size_t)(end - reader->rest));
}

static void code_read(struct reader *reader, struct wish *wish)
{
    const PbLanguage *language = language_peek(reader);
    const char *after = reader->rest + strlen(word_peek(reader));

    /* "c = 1" is Python. */
    if (language != NULL && after[strspn(after, " ")] != '=') {
        wish->language = language->name;
        word_take(reader);
        profile_read(reader, wish);
    }

    size_t length = strlen(reader->rest);
    while (length > 0 && strchr(SPACE, reader->rest[length - 1]) != NULL)
        length--;
    if (text_starts_with(reader->rest, FENCE))
        fence_read(reader, wish);
    else if (length > 1 && reader->rest[0] == '`' &&
             strchr(reader->rest + 1, '`') == reader->rest + length - 1)
        wish->code = arena_copy(reader->arena, reader->rest + 1, length - 2);
    else
        wish->code = arena_copy(reader->arena, reader->rest, length);
}

/* A command has the whole message to itself, so "help(len)" and "reset = 1" are code. */
static bool command_read(struct reader reader, struct wish *wish)
{
    static const char *const names[] = {[WISH_HELP] = "help",
                                        [WISH_CANCEL] = "cancel",
                                        [WISH_RESET] = "reset",
                                        [WISH_APPROVE] = "approve",
                                        [WISH_REJECT] = "reject"};

    for (enum wish_kind kind = WISH_HELP; kind < COUNT_OF(names); kind++) {
        if (!word_accept(&reader, names[kind]))
            continue;
        profile_read(&reader, wish);
        if (text_starts_with(reader.rest, "j_"))
            wish->job_id = word_take(&reader);
        if (kind == WISH_REJECT && !text_is_empty(wish->job_id))
            wish->reason = arena_string(reader.arena, reader.rest);
        else if (!text_is_empty(reader.rest))
            return false;
        wish->kind = kind;
        return true;
    }
    return false;
}

struct wish wish_parse(const char *text, const struct policy *policy, struct arena *arena)
{
    struct reader reader = {text, policy, arena};
    struct wish wish = {WISH_RUN, "", "", "", "", ""};

    space_skip(&reader);
    word_accept(&reader, "/run");
    profile_read(&reader, &wish);
    if (command_read(reader, &wish))
        return wish;
    code_read(&reader, &wish);
    if (wish.code[strspn(wish.code, SPACE)] == '\0')
        wish.kind = WISH_NOTHING;
    return wish;
}

bool code_has_curly_quotes(const char *code)
{
    static const char *const quotes[] = {"\xe2\x80\x98", "\xe2\x80\x99", "\xe2\x80\x9c",
                                         "\xe2\x80\x9d"};

    for (size_t i = 0; i < COUNT_OF(quotes); i++)
        if (strstr(code, quotes[i]) != NULL)
            return true;
    return false;
}
