#include "workers/launcher/process/proc_text.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define STAT_STATE 3

uint64_t proc_field(const char *text, const char *label, int base)
{
    for (const char *end = strchr(text, '\n'); end != NULL; end = strchr(end + 1, '\n'))
        if (text_starts_with(end + 1, label))
            return strtoull(end + 1 + strlen(label), NULL, base);
    return 0;
}

/* The process's name comes before the state and may contain anything, so we look for the last
 * parenthesis. */
static const char *state_find(const char *text)
{
    const char *end = strrchr(text, ')');

    return end != NULL && strlen(end) >= strlen(") S ") ? end + strlen(") ") : "X";
}

char proc_stat_state(const char *text)
{
    return *state_find(text);
}

uint64_t proc_stat_field(const char *text, int position)
{
    const char *field = state_find(text);

    for (int i = STAT_STATE; i < position && field != NULL; i++)
        field = strchr(field + 1, ' ');
    return field != NULL ? strtoull(field, NULL, 10) : 0;
}
