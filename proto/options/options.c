#include "proto/options/options.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#define HELP_COLUMN 26

/* This pairs an option with the place where its value is stored. */
struct match {
    const struct option *option;
    void *slot;
};

static const struct {
    int (*parse)(const char *text, uint64_t *ret_quantity);
    uint64_t unit;
    const char *example;
} quantities[] = {
    [OPTION_DURATION] = {units_parse_duration, 1, "a duration above zero, like 500ms, 2s or 1.5m"},
    [OPTION_SECONDS] = {units_parse_duration, SECOND_MS, "a duration above zero, like 12h or 30d"},
    [OPTION_KIB] = {units_parse_size, KIB, "a size with a unit, like 64K or 16M"},
    [OPTION_MIB] = {units_parse_size, MIB, "a size with a unit, like 256M or 2G"},
};

static int value_refuse(const struct option *option, const char *value, const char *wanted,
                        struct arena *arena, struct error *error)
{
    return error_set(error, ERROR_USAGE, option->name,
                     arena_format(arena, "--%s cannot be '%s'", option->name, value),
                     arena_format(arena, "Give it %s", wanted));
}

static int quantity_store(const struct match *match, const char *value, struct arena *arena,
                          struct error *error)
{
    enum option_kind kind = match->option->kind;
    uint64_t unit = quantities[kind].unit;
    uint64_t quantity = 0;

    if (quantities[kind].parse(value, &quantity) < 0 || quantity == 0)
        return value_refuse(match->option, value, quantities[kind].example, arena, error);
    if ((quantity + unit - 1) / unit > UINT32_MAX)
        return value_refuse(match->option, value, "a smaller value", arena, error);
    *(uint32_t *)match->slot = (uint32_t)((quantity + unit - 1) / unit);
    return 0;
}

static int value_store(const struct match *match, char *value, struct arena *arena,
                       struct error *error)
{
    struct string_list *words = match->slot;

    switch (match->option->kind) {
    case OPTION_TEXT:
        *(char **)match->slot = value;
        return 0;
    case OPTION_WORD:
        *(char **)match->slot = value;
        return *value != '\0' ? 0 : value_refuse(match->option, value, "a word", arena, error);
    case OPTION_LIST:
        ARENA_APPEND(arena, words->items, words->count, value);
        return 0;
    case OPTION_COUNT:
        if (units_parse_count(value, match->slot) < 0)
            return value_refuse(match->option, value, "a whole number", arena, error);
        return 0;
    case OPTION_NUMBER:
        if (units_parse_cpus(value, match->slot) < 0 || *(double *)match->slot == 0)
            return value_refuse(match->option, value, "a number above zero", arena, error);
        return 0;
    default:
        return quantity_store(match, value, arena, error);
    }
}

/* Finds the option for `word`, which is "--name" or "-n". */
static int option_find(const struct option_group *groups, const char *word, struct arena *arena,
                       struct match *ret_match, struct error *error)
{
    bool is_long = word[1] == '-';
    struct nearest nearest = {.wanted = word + 1 + is_long};

    for (; groups->options != NULL; groups++) {
        for (const struct option *option = groups->options; option->name != NULL; option++) {
            if (is_long ? text_equal(word + 2, option->name)
                        : word[1] == option->letter && word[2] == '\0') {
                *ret_match = (struct match){option, (char *)groups->settings + option->offset};
                return 0;
            }
            nearest_offer(&nearest, option->name);
        }
    }
    return error_set(
        error, ERROR_USAGE, word, arena_format(arena, "There is no option %s", word),
        arena_format(arena, "The nearest is --%s; --help lists them all", nearest.best));
}

/* Reads the option at **cursor, and moves the cursor onto the last word that it used. */
static int option_read(const struct option_group *groups, char ***cursor, struct arena *arena,
                       struct error *error)
{
    char *word = **cursor;
    char *equals = strchr(word, '=');
    char *name = equals != NULL ? arena_copy(arena, word, (size_t)(equals - word)) : word;
    struct match match;
    int status = option_find(groups, name, arena, &match, error);
    if (status < 0)
        return status;

    if (match.option->kind == OPTION_FLAG) {
        if (equals != NULL)
            return value_refuse(match.option, equals + 1, "no value", arena, error);
        *(bool *)match.slot = true;
        return 0;
    }
    if (equals == NULL && (*cursor)[1] == NULL)
        return error_set(error, ERROR_USAGE, name, arena_format(arena, "%s needs a value", name),
                         arena_format(arena, "Write %s %s", name, match.option->value_name));
    return value_store(&match, equals != NULL ? equals + 1 : *++*cursor, arena, error);
}

int options_parse(const struct option_group *groups, char **argv, bool stop_at_operand,
                  struct arena *arena, struct string_list *ret_operands, struct error *error)
{
    struct string_list operands = {0};
    bool options_ended = false;

    for (; *argv != NULL; argv++) {
        if (options_ended || (*argv)[0] != '-' || (*argv)[1] == '\0') {
            ARENA_APPEND(arena, operands.items, operands.count, *argv);
            options_ended |= stop_at_operand;
        } else if (text_equal(*argv, "--")) {
            options_ended = true;
        } else if (option_read(groups, &argv, arena, error) < 0) {
            return -EINVAL;
        }
    }
    *ret_operands = operands;
    return 0;
}

void options_describe(const struct option *options, FILE *output)
{
    for (const struct option *option = options; option->name != NULL; option++) {
        int width = option->letter != 0 ? fprintf(output, "  -%c, ", option->letter)
                                        : fprintf(output, "      ");

        width += fprintf(output, "--%s", option->name);
        if (option->value_name != NULL)
            width += fprintf(output, " %s", option->value_name);
        fprintf(output, "%*s  %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "",
                option->help);
    }
}
