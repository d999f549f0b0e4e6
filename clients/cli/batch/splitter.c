#include "clients/cli/batch/splitter.h"

#include <ctype.h>

/* JSON allows no line break in a string, so one ends a string whose quote is missing. */
static void string_follow(struct splitter *splitter, char byte)
{
    splitter->is_in_string = byte != '\n' && (byte != '"' || splitter->is_escaped);
    splitter->is_escaped = byte == '\\' && !splitter->is_escaped;
}

/* Returns whether the byte separates entries. */
static bool separator_follow(struct splitter *splitter, char byte)
{
    if (byte != (splitter->is_in_array ? ']' : '['))
        return byte == ',' || isspace((unsigned char)byte);
    splitter->is_in_array = !splitter->is_in_array;
    return true;
}

enum split splitter_add(struct splitter *splitter, char byte)
{
    if (splitter->is_in_string) {
        string_follow(splitter, byte);
        return SPLIT_WITHIN;
    }
    /* An entry that is not an object, such as null, ends at a separator. */
    if (splitter->depth == 0 && separator_follow(splitter, byte)) {
        bool was_in_entry = splitter->is_in_entry;

        splitter->is_in_entry = false;
        return was_in_entry ? SPLIT_LAST : SPLIT_BETWEEN;
    }

    splitter->is_in_entry = true;
    splitter->is_in_string = byte == '"';
    if (byte == '{' || byte == '[')
        splitter->depth++;
    else if ((byte == '}' || byte == ']') && splitter->depth > 0 && --splitter->depth == 0)
        splitter->is_in_entry = false;
    return splitter->is_in_entry ? SPLIT_WITHIN : SPLIT_LAST;
}
