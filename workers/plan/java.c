#include "workers/plan/java.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define USUAL_CLASS "Main"
/* A longer name could not be that of a file. */
#define NAME_BYTES_MAX 240
#define DEPTH_MAX 4

/* The higher of two classes' ranks wins. */
enum rank {
    RANK_NONE,
    RANK_FIRST_TYPE, /* With this rank and the next two, `main` can only be inherited. */
    RANK_PUBLIC_TYPE,
    RANK_USUAL_TYPE,
    RANK_MAIN,
    RANK_PUBLIC_MAIN,
    RANK_USUAL_MAIN,
};

struct scanner {
    struct arena *arena;
    const char *at;
    const char *end;
    char tokens[3][NAME_BYTES_MAX + 1]; /* The latest token comes first. */
    size_t depth;                       /* How many braces are open. */
    /* The class that was last declared at each depth, as in Outer$Inner. */
    char types[DEPTH_MAX][DEPTH_MAX * (NAME_BYTES_MAX + 1)];
    bool is_public; /* The present top-level declaration is public. */
    const char *package;
    struct java_names names;
    enum rank rank;
};

static bool text_skip(struct scanner *scanner, const char *text)
{
    size_t length = strlen(text);

    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, text, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

/* Skips one comment or literal, and returns whether there was one. */
static bool enclosed_skip(struct scanner *scanner)
{
    static const struct {
        const char *open;
        const char *close;
        bool has_escapes;
    } kinds[] = {{"//", "\n"},
                 {"/*", "*/"},
                 {"\"\"\"", "\"\"\"", true},
                 {"\"", "\"", true},
                 {"'", "'", true}};

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!text_skip(scanner, kinds[i].open))
            continue;
        while (scanner->at < scanner->end && !text_skip(scanner, kinds[i].close))
            scanner->at +=
                kinds[i].has_escapes && *scanner->at == '\\' && scanner->end - scanner->at > 1 ? 2
                                                                                               : 1;
        return true;
    }
    return false;
}

/* Dots count, so that a package's name, or "Main.class", is one token. */
static bool byte_is_in_word(unsigned char byte)
{
    return isalnum(byte) || byte == '_' || byte == '$' || byte == '.' || byte >= 0x80;
}

/* Reads a word, or one other character. A word that cannot be a name becomes an empty token. */
static void token_read(struct scanner *scanner)
{
    const char *start = scanner->at++;

    while (byte_is_in_word(*start) && scanner->at < scanner->end && byte_is_in_word(*scanner->at))
        scanner->at++;

    size_t length = (size_t)(scanner->at - start);
    if (length > NAME_BYTES_MAX || !text_is_valid(start, length))
        length = 0;
    memmove(scanner->tokens[1], scanner->tokens[0], 2 * sizeof(scanner->tokens[0]));
    *(char *)mempcpy(scanner->tokens[0], start, length) = '\0';
}

static void class_offer(struct scanner *scanner, const char *name, enum rank lowest)
{
    enum rank rank = lowest + (text_equal(name, USUAL_CLASS) ? 2 : scanner->is_public);

    if (rank > scanner->rank && !text_is_empty(name)) {
        scanner->rank = rank;
        scanner->names.main_class = arena_string(scanner->arena, name);
    }
}

static void type_declare(struct scanner *scanner, const char *name)
{
    char *own = scanner->types[scanner->depth];

    if (scanner->depth > 0)
        own = stpcpy(stpcpy(own, scanner->types[scanner->depth - 1]), "$");
    stpcpy(own, name);
    if (scanner->depth > 0)
        return;
    if (scanner->is_public && scanner->names.public_type == NULL)
        scanner->names.public_type = arena_string(scanner->arena, name);
    class_offer(scanner, name, RANK_FIRST_TYPE);
}

static bool word_declares_type(const char *word)
{
    return text_equal(word, "class") || text_equal(word, "interface") || text_equal(word, "enum") ||
           text_equal(word, "record");
}

static void token_follow(struct scanner *scanner)
{
    const char *token = scanner->tokens[0];
    const char *before = scanner->tokens[1];
    size_t depth = scanner->depth;

    if (*token == '{') {
        scanner->depth++;
    } else if (*token == '}' && depth > 0) {
        /* An annotation's braces can come between "public" and the type. */
        scanner->is_public &= --scanner->depth > 0 || text_is_empty(scanner->types[0]);
        if (depth <= DEPTH_MAX)
            scanner->types[depth - 1][0] = '\0';
    } else if (depth == 0 && text_equal(token, "public")) {
        scanner->is_public = true;
    } else if (depth == 0 && text_equal(before, "package") && scanner->package == NULL) {
        scanner->package = arena_string(scanner->arena, token);
    } else if (depth < DEPTH_MAX && word_declares_type(before) && byte_is_in_word(*token)) {
        type_declare(scanner, token);
    } else if (depth > 0 && depth <= DEPTH_MAX && *token == '(' && text_equal(before, "main") &&
               text_equal(scanner->tokens[2], "void")) {
        class_offer(scanner, scanner->types[depth - 1], RANK_MAIN);
    }
}

struct java_names java_names_find(Bytes source, struct arena *arena)
{
    struct scanner scanner = {arena, (const char *)source.data,
                              (const char *)source.data + source.len,
                              .names.main_class = USUAL_CLASS};

    while (scanner.at < scanner.end) {
        if (isspace((unsigned char)*scanner.at)) {
            scanner.at++;
        } else if (!enclosed_skip(&scanner)) {
            token_read(&scanner);
            token_follow(&scanner);
        }
    }
    if (scanner.package != NULL)
        scanner.names.main_class =
            arena_format(arena, "%s.%s", scanner.package, scanner.names.main_class);
    return scanner.names;
}
