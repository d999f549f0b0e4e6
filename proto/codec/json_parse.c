#include <stdio.h>

#include "base/text.h"
#include "proto/codec/json.h"

#define NESTING_MAX 32
/* The number of values is limited because Jansson allocates about a hundred bytes for a value that
 * may be two bytes of text. */
#define VALUES_MAX 500000

/* Checks the depth and the number of values before Jansson builds a tree, by counting the
 * punctuation outside strings. */
static int shape_check(const char *text, size_t size, struct error *error)
{
    bool in_string = false;
    size_t values = 0;
    int depth = 0;

    for (size_t i = 0; i < size; i++) {
        if (in_string && text[i] == '\\')
            i++;
        else if (text[i] == '"')
            in_string = !in_string;
        else if (in_string)
            continue;
        else if (text[i] == '[' || text[i] == '{')
            depth++;
        else if (text[i] == ']' || text[i] == '}')
            depth--;
        else if (text[i] == ',')
            values++;

        if (depth > NESTING_MAX)
            return error_set(error, ERROR_TOO_LARGE, "nesting", "32 levels", "Flatten the input");
        if (values > VALUES_MAX)
            return error_set(error, ERROR_TOO_LARGE, "the input", "500000 values", "Send fewer");
    }
    return 0;
}

static int problem_report(const json_error_t *problem, struct error *error)
{
    char text[JSON_ERROR_TEXT_LENGTH + 32];

    if (json_error_code(problem) == json_error_duplicate_key) {
        /* Jansson's message has the form: duplicate object key near '"name"'. */
        const char *quote = strchr(problem->text, '"');
        const char *key = quote != NULL ? quote + 1 : "a key";
        snprintf(text, sizeof(text), "%.*s", (int)strcspn(key, "\""), key);
        return error_set(error, ERROR_DUPLICATE_KEY, text);
    }
    snprintf(text, sizeof(text), "%s at column %d", problem->text, problem->column);
    return error_set(error, ERROR_REQUEST_MALFORMED, "json", text, "JSON");
}

int json_parse(const char *text, size_t size, json_t **ret_tree, struct error *error)
{
    size_t mark = text_mark_length(text, size);
    json_error_t problem;
    int status = shape_check(text, size, error);
    if (status < 0)
        return status;

    /* NULs are allowed here, so that json_to_message can name the field that holds one. */
    json_t *tree = json_loadb(text + mark, size - mark,
                              JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    if (tree == NULL)
        return problem_report(&problem, error);
    *ret_tree = tree;
    return 0;
}

int json_decode(struct arena *arena, const MessageType *type, const char *text, size_t size,
                void *ret_message, struct error *error)
{
    AUTO_JSON json_t *tree = NULL;
    int status = json_parse(text, size, &tree, error);

    if (status < 0)
        return status;
    return json_to_message(arena, type, tree, JSON_DIALECT_JSON, ret_message, error);
}
