/* options.h: Parses command lines by a table that also gives the help text. */
#pragma once
#include <stdio.h>

#include "base/string_list.h"
#include "proto/error.h"

/* An option's kind sets the type of the member that it fills in the settings structure. */
enum option_kind {
    OPTION_FLAG,     /* The member is a bool. */
    OPTION_TEXT,     /* The member is a const char *. */
    OPTION_WORD,     /* Like the last, and it is refused if empty, as from an unset variable. */
    OPTION_LIST,     /* The member is a struct string_list, and the option may be repeated. */
    OPTION_COUNT,    /* The member is a uint32_t. */
    OPTION_NUMBER,   /* The member is a double above zero. */
    OPTION_DURATION, /* A duration above zero is stored as uint32_t milliseconds. */
    OPTION_SECONDS,  /* A duration above zero is stored as uint32_t seconds. */
    OPTION_KIB,      /* A size above zero is stored as uint32_t KiB. */
    OPTION_MIB,      /* A size above zero is stored as uint32_t MiB. */
};

/* A table of options ends with a zeroed entry. */
struct option {
    const char *name; /* This is the long name, without its dashes. */
    char letter;      /* This is 0 if the option has no short form. */
    enum option_kind kind;
    size_t offset;
    const char *value_name;
    const char *help;
};

/* A group pairs a table of options with the structure that it fills. An array of groups ends with a
 * zeroed entry. */
struct option_group {
    const struct option *options;
    void *settings;
};

/* Parses the words from argv[0] onwards. Words that are not options go to `ret_operands`. With
 * `stop_at_operand`, every word after the first operand goes there too. */
int options_parse(const struct option_group *groups, char **argv, bool stop_at_operand,
                  struct arena *arena, struct string_list *ret_operands, struct error *error);

void options_describe(const struct option *options, FILE *output);
