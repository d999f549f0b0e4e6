#include "clients/cli/evaluation/problem.h"

#include <ctype.h>

#include "base/string_list.h"
#include "base/text.h"

static const char *text_at(const json_t *record, const char *key)
{
    return text_or_empty(json_string_value(json_object_get(record, key)));
}

static int name_length(const char *text)
{
    int length = 0;

    while (isalnum((unsigned char)text[length]) || text[length] == '_' || !isascii(text[length]))
        length++;
    return length;
}

/* Returns a statement that completes the function with which a prompt ends. */
static char *stub_of(const char *prompt, struct arena *arena)
{
    size_t end = strlen(prompt);

    while (end > 0 && isspace((unsigned char)prompt[end - 1]))
        end--;

    const char *newline = memrchr(prompt, '\n', end);
    const char *line = newline != NULL ? newline + 1 : prompt;
    if (end == 0 || prompt[end - 1] != ':')
        return "";
    return arena_format(arena, "%.*s    pass\n", (int)strspn(line, " \t"), line);
}

static const char *prompt_of(const json_t *record)
{
    return text_at(record,
                   json_object_get(record, "prompt") != NULL ? "prompt" : "complete_prompt");
}

/* The prompt runs beside the tests too. So they use its own helpers, which the solution could
 * otherwise replace. */
static char *humaneval_tests(const json_t *record, struct arena *arena)
{
    const char *prompt = prompt_of(record);
    const char *tests = text_at(record, "test");
    const char *entry = text_at(record, "entry_point");

    return arena_format(
        arena, "%s\n%sfrom solution import %.*s\n%s\n%s", prompt, stub_of(prompt, arena),
        name_length(entry), entry, tests,
        strstr(tests, "def check(") != NULL ? arena_format(arena, "check(%s)\n", entry) : "");
}

static void texts_add(struct string_list *lines, const json_t *list, struct arena *arena)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        string_list_add(lines, arena, "%s",
                        text_or_empty(json_string_value(json_array_get(list, i))));
}

/* A function that the tests call is imported by name, since it may be named like one of Python's
 * own. The reference solution shows which those are. */
static char *mbpp_tests(const json_t *record, struct arena *arena)
{
    const char *reference = arena_format(arena, "\n%s", text_at(record, "code"));
    struct string_list checks = {0};
    struct string_list lines = {0};

    string_list_add(&checks, arena, "%s", text_at(record, "test_setup_code"));
    texts_add(&checks, json_object_get(record, "test_list"), arena);
    /* MBPP+ has its further tests here. */
    string_list_add(&checks, arena, "%s", text_at(record, "test"));
    texts_add(&lines, json_object_get(record, "test_imports"), arena);

    const char *body = string_list_join(&checks, "\n", arena);
    for (const char *at = reference; (at = strstr(at, "\ndef ")) != NULL;) {
        at += strlen("\ndef ");
        if (strstr(body, arena_format(arena, "assert %.*s(", name_length(at), at)) != NULL)
            string_list_add(&lines, arena, "from solution import %.*s", name_length(at), at);
    }
    string_list_add(&lines, arena, "%s\n", body);
    return string_list_join(&lines, "\n", arena);
}

int problem_read(const json_t *record, struct arena *arena, struct problem **ret_problem,
                 struct error *error)
{
    bool is_mbpp = json_array_size(json_object_get(record, "test_list")) > 0;
    bool is_humaneval =
        !text_is_empty(text_at(record, "entry_point")) && !text_is_empty(text_at(record, "test"));

    if (text_is_empty(text_at(record, "task_id")) || !(is_mbpp || is_humaneval))
        return error_set(
            error, ERROR_INVALID_VALUE, "problem", "is not a Python problem with tests",
            "Name the problems first. Each needs task_id, and either test_list or both "
            "test and entry_point");

    if (json_object_get(record, "plus_input") != NULL)
        return error_set(error, ERROR_INVALID_VALUE, "plus_input",
                         "has inputs without their answers, so those tests cannot be run",
                         "Use the release of EvalPlus that has all of its tests in 'test'");

    struct problem *problem = *ret_problem = arena_take(arena, sizeof(*problem));
    problem->task_id = arena_string(arena, text_at(record, "task_id"));
    problem->prompt = is_mbpp ? "" : arena_string(arena, prompt_of(record));
    problem->reference =
        arena_string(arena, text_at(record, is_mbpp ? "code" : "canonical_solution"));
    problem->key_count = json_object_size(record);
    problem->test_code = is_mbpp ? mbpp_tests(record, arena) : humaneval_tests(record, arena);
    return 0;
}
