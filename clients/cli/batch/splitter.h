/* splitter.h: Finds where each entry ends in a file that is a JSON array, or a series of indented
 * objects. It does not check the entries, so one that is malformed need not spoil the rest. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* A zeroed splitter is at the file's start. */
struct splitter {
    size_t depth;
    bool is_in_array;
    bool is_in_entry;
    bool is_in_string;
    bool is_escaped;
};

enum split {
    SPLIT_BETWEEN, /* The byte belongs to no entry. */
    SPLIT_WITHIN,
    SPLIT_LAST, /* The byte is the last of an entry. */
};

enum split splitter_add(struct splitter *splitter, char byte);
