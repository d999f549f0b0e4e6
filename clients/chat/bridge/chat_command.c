#include "clients/chat/bridge/chat_command.h"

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

/* Reads the --profile option. It also accepts a dash, because some keyboards turn two hyphens into
 * one. */
static void profile_read(struct reader *reader, struct chat_command *command)
{
    if (text_starts_with(reader->rest, "--profile="))
        command->profile = word_take(reader) + strlen("--profile=");
    else if (word_accept(reader, "--profile") || word_accept(reader, "\xe2\x80\x94profile"))
        command->profile = word_take(reader);
}

static const PbLanguage *language_peek(const struct reader *reader)
{
    char *word = word_peek(reader);

    for (char *at = word; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    return languages_find(reader->policy, word);
}

/* Reads a fenced code block. Its first word names a language only if it is alone on its line. Text
 * after the block is ignored. */
static void fence_read(struct reader *reader, struct chat_command *command)
{
    reader->rest += strlen(FENCE);

    const PbLanguage *language = language_peek(reader);
    const char *after = reader->rest + strlen(word_peek(reader));
    after += strspn(after, " \r");
    if (*after == '\n' && (language != NULL || text_is_empty(word_peek(reader)))) {
        command->language = language != NULL ? language->name : command->language;
        reader->rest = after + 1;
    }

    const char *end = reader->rest + strlen(reader->rest);
    for (const char *at = reader->rest; (at = strstr(at, FENCE)) != NULL; at += strlen(FENCE))
        end = at;
    command->code = arena_copy(reader->arena, reader->rest, (size_t)(end - reader->rest));
}

static void code_read(struct reader *reader, struct chat_command *command)
{
    const PbLanguage *language = language_peek(reader);
    const char *after = reader->rest + strlen(word_peek(reader));

    /* A language name that is followed by "=" is a variable, as in the Python code "c = 1". */
    if (language != NULL && after[strspn(after, " ")] != '=') {
        command->language = language->name;
        word_take(reader);
        profile_read(reader, command);
    }

    size_t length = strlen(reader->rest);
    while (length > 0 && strchr(SPACE, reader->rest[length - 1]) != NULL)
        length--;
    if (text_starts_with(reader->rest, FENCE))
        fence_read(reader, command);
    else if (length > 1 && reader->rest[0] == '`' &&
             strchr(reader->rest + 1, '`') == reader->rest + length - 1)
        command->code = arena_copy(reader->arena, reader->rest + 1, length - 2);
    else
        command->code = arena_copy(reader->arena, reader->rest, length);
}

/* Reads a command word. A command must be the whole message, so "help(len)" and "reset = 1" are
 * code. */
static bool command_read(struct reader reader, struct chat_command *command)
{
    static const char *const names[] = {[CHAT_COMMAND_HELP] = "help",
                                        [CHAT_COMMAND_CANCEL] = "cancel",
                                        [CHAT_COMMAND_RESET] = "reset",
                                        [CHAT_COMMAND_APPROVE] = "approve",
                                        [CHAT_COMMAND_REJECT] = "reject"};

    for (enum chat_command_kind kind = CHAT_COMMAND_HELP; kind < COUNT_OF(names); kind++) {
        if (!word_accept(&reader, names[kind]))
            continue;
        profile_read(&reader, command);
        if (text_starts_with(reader.rest, "j_"))
            command->job_id = word_take(&reader);
        if (kind == CHAT_COMMAND_REJECT && !text_is_empty(command->job_id))
            command->reason = arena_string(reader.arena, reader.rest);
        else if (!text_is_empty(reader.rest))
            return false;
        command->kind = kind;
        return true;
    }
    return false;
}

struct chat_command chat_command_parse(const char *text, const struct policy *policy,
                                       struct arena *arena)
{
    struct reader reader = {text, policy, arena};
    struct chat_command command = {CHAT_COMMAND_RUN, "", "", "", "", ""};

    space_skip(&reader);
    word_accept(&reader, "/run");
    profile_read(&reader, &command);
    if (command_read(reader, &command))
        return command;
    code_read(&reader, &command);
    if (command.code[strspn(command.code, SPACE)] == '\0')
        command.kind = CHAT_COMMAND_NOTHING;
    return command;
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
