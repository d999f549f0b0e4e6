#include "clients/chat/bridge/chat_command.h"

#include <ctype.h>
#include <strings.h>

#include "authz/policy/languages.h"
#include "base/text.h"

#define SPACE " \t\r\n"
#define FENCE "```"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_+#-"
#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
    const char *rest;
    const struct policy *policy;
    bool has_markdown_fences;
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

static char *word_peek_lowered(const struct reader *reader)
{
    char *word = word_peek(reader);

    for (char *at = word; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    return word;
}

static const PbLanguage *language_peek(const struct reader *reader)
{
    return languages_find(reader->policy, word_peek_lowered(reader));
}

/* Reads the line that a fence is on, if that holds only a language or nothing. */
static void fence_line_read(struct reader *reader, struct chat_command *command)
{
    char *word = word_peek_lowered(reader);
    const PbLanguage *language = language_peek(reader);
    const char *after = reader->rest + strlen(word);
    bool is_name = reader->has_markdown_fences && word[strspn(word, NAME_CHARACTERS)] == '\0';

    after += strspn(after, " \r");
    if (*after != '\n' || !(language != NULL || is_name || text_is_empty(word)))
        return;
    reader->rest = after + 1;
    if (language != NULL)
        command->language = language->name;
    else if (!text_is_empty(word) && !text_equal(word, "text") && !text_equal(word, "plain_text"))
        command->language = word;
}

/* Reads a fenced code block. Text after the block is ignored. */
static void fence_read(struct reader *reader, struct chat_command *command)
{
    reader->rest += strlen(FENCE);
    fence_line_read(reader, command);

    const char *end = reader->rest + strlen(reader->rest);
    for (const char *at = reader->rest; (at = strstr(at, FENCE)) != NULL; at += strlen(FENCE))
        end = at;
    command->code = arena_copy(reader->arena, reader->rest, (size_t)(end - reader->rest));
}

static size_t trimmed_length(const char *text)
{
    size_t length = strlen(text);

    while (length > 0 && strchr(SPACE, text[length - 1]) != NULL)
        length--;
    return length;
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

    size_t length = trimmed_length(reader->rest);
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

/* Reads "get PATH". The path is the rest of one line, and may be in quotes. Without quotes, what
 * looks like "get = 1" or "get (1)" is code. */
static bool get_read(struct reader reader, struct chat_command *command)
{
    if (!word_accept(&reader, "get"))
        return false;

    struct chat_command read = *command;
    profile_read(&reader, &read);

    const char *path = reader.rest;
    size_t length = trimmed_length(path);
    bool is_quoted = length > 2 && strchr("`'\"", path[0]) != NULL && path[length - 1] == path[0];
    if (length == 0 || strcspn(path, is_quoted ? "\r\n" : "\r\n=") < length ||
        strchr("([", path[0]) != NULL)
        return false;
    read.kind = CHAT_COMMAND_GET;
    read.path = arena_copy(reader.arena, path + is_quoted, length - (is_quoted ? 2 : 0));
    *command = read;
    return true;
}

struct chat_command chat_command_parse(const char *text, const struct policy *policy,
                                       bool has_markdown_fences, struct arena *arena)
{
    struct reader reader = {text, policy, has_markdown_fences, arena};
    struct chat_command command = {CHAT_COMMAND_RUN, "", "", "", "", "", ""};

    space_skip(&reader);
    word_accept(&reader, "/run");
    profile_read(&reader, &command);
    if (command_read(reader, &command) || get_read(reader, &command))
        return command;
    code_read(&reader, &command);
    if (command.code[strspn(command.code, SPACE)] == '\0')
        command.kind = CHAT_COMMAND_NOTHING;
    return command;
}

bool chat_command_is_about_job(struct chat_command command)
{
    return !text_is_empty(command.job_id) &&
           (command.kind == CHAT_COMMAND_CANCEL || command.kind == CHAT_COMMAND_APPROVE ||
            command.kind == CHAT_COMMAND_REJECT);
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
