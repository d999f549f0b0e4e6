#include "workers/warm/imports.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define NAME_LENGTH_MAX 200

/* These load quickly, and no other module depends on when they are loaded. Counting them would
 * give programs that import the same large modules different snapshots. */
static const char small_modules[] =
    " __future__ abc array ast base64 binascii bisect calendar cmath codecs collections contextlib"
    " copy csv dataclasses datetime decimal enum fnmatch fractions functools gc glob hashlib heapq"
    " io itertools json math numbers operator os pathlib pickle pprint queue random re shutil"
    " statistics string struct subprocess sys tempfile textwrap threading time traceback types"
    " typing unicodedata warnings ";

struct scanner {
    const char *next;
    const char *end;
    const struct string_list *own_names;
    struct string_list found;
    struct arena *arena;
};

static bool next_is(const struct scanner *scanner, const char *text)
{
    return (size_t)(scanner->end - scanner->next) >= strlen(text) &&
           memcmp(scanner->next, text, strlen(text)) == 0;
}

static bool text_take(struct scanner *scanner, const char *text)
{
    bool is_there = next_is(scanner, text);

    scanner->next += is_there ? strlen(text) : 0;
    return is_there;
}

/* Skips spaces and comments, and also line ends if `crosses_lines`. */
static void blanks_skip(struct scanner *scanner, bool crosses_lines)
{
    for (bool is_comment = false; scanner->next < scanner->end; scanner->next++) {
        char next = *scanner->next;
        bool ends_line = next == '\n' || next == '\r';

        is_comment = next == '#' || (is_comment && !ends_line);
        if (ends_line ? !crosses_lines : !is_comment && next != ' ' && next != '\t')
            return;
    }
}

/* Returns the dotted name that comes next, which is empty if there is none. */
static const char *name_take(struct scanner *scanner, bool crosses_lines)
{
    blanks_skip(scanner, crosses_lines);

    const char *start = scanner->next;
    while (
        scanner->next < scanner->end && scanner->next - start < NAME_LENGTH_MAX &&
        (isalnum((unsigned char)*scanner->next) || *scanner->next == '_' || *scanner->next == '.'))
        scanner->next++;

    const char *name = arena_format(scanner->arena, "%.*s", (int)(scanner->next - start), start);
    blanks_skip(scanner, crosses_lines);
    return name;
}

/* Skips "as NAME", and returns whether a comma follows. */
static bool item_end(struct scanner *scanner, bool crosses_lines)
{
    if (text_take(scanner, "as "))
        name_take(scanner, crosses_lines);
    return text_take(scanner, ",");
}

/* Returns false if the list ends here. */
static bool import_add(struct scanner *scanner, const char *import)
{
    const char *top = arena_format(scanner->arena, "%.*s", (int)strcspn(import, ".:"), import);

    if (text_is_empty(top) || string_list_has(scanner->own_names, top) ||
        scanner->found.count == IMPORTS_MAX)
        return false;
    if (strstr(small_modules, arena_format(scanner->arena, " %s ", top)) == NULL &&
        !string_list_has(&scanner->found, import))
        string_list_add(&scanner->found, scanner->arena, "%s", import);
    return true;
}

static bool import_statement_take(struct scanner *scanner)
{
    do {
        if (!import_add(scanner, name_take(scanner, false)))
            return false;
    } while (item_end(scanner, false));
    return true;
}

/* By convention, only a name in lower case can be a submodule. */
static bool from_statement_take(struct scanner *scanner)
{
    const char *module = name_take(scanner, false);

    if (!text_equal(name_take(scanner, false), "import") || !import_add(scanner, module))
        return false;
    if (text_take(scanner, "*"))
        return true;

    bool is_bracketed = text_take(scanner, "(");
    do {
        const char *child = name_take(scanner, is_bracketed);

        if (islower((unsigned char)child[0]) &&
            !import_add(scanner, arena_format(scanner->arena, "%s:%s", module, child)))
            return false;
    } while (item_end(scanner, is_bracketed));
    return !is_bracketed || text_take(scanner, ")");
}

static bool docstring_take(struct scanner *scanner, const char *quotes)
{
    if (!text_take(scanner, quotes))
        return false;
    while (scanner->next < scanner->end && !text_take(scanner, quotes))
        scanner->next += next_is(scanner, "\\") && scanner->end - scanner->next > 1 ? 2 : 1;
    return true;
}

static bool statement_take(struct scanner *scanner)
{
    blanks_skip(scanner, true);
    if (docstring_take(scanner, "\"\"\"") || docstring_take(scanner, "'''"))
        return true;

    const char *keyword = name_take(scanner, false);
    if (text_equal(keyword, "import"))
        return import_statement_take(scanner);
    return text_equal(keyword, "from") && from_statement_take(scanner);
}

struct string_list imports_find(Bytes code, const struct string_list *own_names,
                                struct arena *arena)
{
    const char *text = code.len > 0 ? (const char *)code.data : "";
    struct scanner scanner = {text, text + code.len, own_names, .arena = arena};

    while (statement_take(&scanner)) {
        blanks_skip(&scanner, false);
        if (!text_take(&scanner, ";") && !text_take(&scanner, "\r") && !text_take(&scanner, "\n"))
            break;
    }
    return scanner.found;
}
