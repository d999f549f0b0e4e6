#include "workers/plan/inline.h"

#include "base/text.h"
#include "base/units.h"
#include "proto/model/result.h"

/* A note has the form "LINE NAME". It is untrusted, because code that escapes the runner's checks
 * could write anything. */
void inline_note_adopt(const char *text, PbResult *result, struct arena *arena)
{
    char *note = arena_string(arena, text);
    char *name = note;
    struct error error;
    uint32_t line = 0;

    if (!text_equal(result->verdict, VERDICT_FAILED) ||
        units_parse_count(strsep(&name, " "), &line) < 0 || name == NULL)
        return;
    error_set(&error, ERROR_INLINE_NOT_PERMITTED, name, note);
    result->error = error_to_message(&error, arena);
}
