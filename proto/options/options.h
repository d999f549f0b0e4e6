/* options.h: Parses command lines by a table that also gives the help text. */
#pragma once
#include <stdio.h>

#include "base/string_list.h"
#include "proto/error.h"

/* What each kind stores at its offset in the settings structure. */
enum option_kind {
    OPTION_FLAG,     /* bool */
    OPTION_TEXT,     /* char * */
    OPTION_LIST,     /* struct words; the option may be repeated */
    OPTION_COUNT,    /* uint32_t */
    OPTION_NUMBER,   /* double, above zero */
    OPTION_DURATION, /* uint32_t milliseconds, above zero */
    OPTION_SECONDS,  /* uint32_t seconds from a duration, above zero */
    OPTION_KIB,      /* uint32_t KiB from a size, above zero */
    OPTION_MIB,      /* uint32_t MiB from a size, above zero */
};

/* A table of these ends with a zeroed one. */
struct option {
    const char *name; /* Without the dashes. */
    char letter;      /* 0 if it has no short form. */
    enum option_kind kind;
    size_t offset;
    const char *value_name;
    const char *help;
};

/* A table and the structure that it fills. An array of these ends with a zeroed one. */
struct option_group {
    const struct option *options;
    void *settings;
};

/* Reads argv[0] onwards. What is not an option goes to `ret_operands`; with `stop_at_operand`, so
 * does everything after the first such word. */
int options_parse(const struct option_group *groups, char **argv, bool stop_at_operand,
                  struct arena *arena, struct string_list *ret_operands, struct error *error);

void options_describe(const struct option *options, FILE *output);
