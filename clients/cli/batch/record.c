#include "clients/cli/batch/record.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static size_t digits_length(const char *at, const char *end)
{
    size_t length = 0;

    while (at + length < end && isdigit((unsigned char)at[length]))
        length++;
    return length;
}

/* Returns the length of the JSON number that starts there, or 0 if none does. */
static size_t number_length(const char *start, const char *end)
{
    const char *at = start + (*start == '-');

    if (digits_length(at, end) == 0)
        return 0;
    at += digits_length(at, end);
    if (at < end && *at == '.' && digits_length(at + 1, end) > 0)
        at += 1 + digits_length(at + 1, end);
    if (end - at >= 2 && tolower((unsigned char)*at) == 'e') {
        const char *digits = at + 1 + (at[1] == '+' || at[1] == '-');

        at = digits_length(digits, end) > 0 ? digits + digits_length(digits, end) : at;
    }
    return (size_t)(at - start);
}

/* Returns the line itself if it has no number, which saves copying most large lines. */
static Bytes numbers_quote(Bytes line, struct arena *arena)
{
    const char *copied = (const char *)line.data;
    const char *end = copied + line.len;
    char *quoted = NULL;
    char *to = NULL;

    for (const char *at = copied; at < end;) {
        bool is_nan = end - at >= 3 && memcmp(at, "NaN", 3) == 0;
        size_t length = is_nan ? 3 : number_length(at, end);

        if (length == 0) {
            at = *at == '"' ? json_skip_string(at, end) : at + 1;
            continue;
        }
        if (quoted == NULL)
            to = quoted = arena_take_raw(arena, 3 * line.len + 1);
        to = mempcpy(to, copied, (size_t)(at - copied));
        to = is_nan ? stpcpy(to, "null") : stpcpy(mempcpy(stpcpy(to, "\""), at, length), "\"");
        copied = at += length;
    }
    if (quoted == NULL)
        return line;
    to = mempcpy(to, copied, (size_t)(end - copied));
    return bytes_of(quoted, (size_t)(to - quoted));
}

/* Recognizes the layouts other than "records" in which pandas can save a table. */
static bool tree_is_table(json_t *tree)
{
    static const char *const text_columns[] = {"id", "code", "shell", "language", "task_id", "0"};
    bool is_table = json_is_array(json_object_get(tree, "data")) &&
                    (json_object_get(tree, "columns") || json_object_get(tree, "schema"));

    for (size_t i = 0; i < COUNT_OF(text_columns); i++)
        is_table |= json_is_object(json_object_get(tree, text_columns[i]));
    for (void *at = json_object_iter(tree); at != NULL; at = json_object_iter_next(tree, at))
        is_table &=
            json_is_object(json_object_iter_value(at)) || json_is_array(json_object_iter_value(at));
    return is_table;
}

int record_parse(Bytes line, json_t **ret_tree, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes quoted = numbers_quote(line, arena);
    AUTO_JSON json_t *tree = NULL;
    struct error cause;

    /* If the line is malformed, it is parsed again as written, so that the error has its column. */
    if (json_parse_bytes((const char *)quoted.data, quoted.len, &tree, &cause) < 0 &&
        json_parse_bytes((const char *)line.data, line.len, &tree, &cause) < 0) {
        *error = cause;
        return error_is(&cause, ERROR_REQUEST_MALFORMED)
                   ? error_set(error, ERROR_LINE_MALFORMED, "line", error_detail(&cause, "problem"))
                   : -EINVAL;
    }
    if (tree_is_table(tree))
        return error_set(error, ERROR_INVALID_VALUE, "line", "is a whole table, and not one row",
                         "In pandas, save it with to_json(orient='records', lines=True)");
    *ret_tree = TAKE_POINTER(tree);
    return 0;
}
