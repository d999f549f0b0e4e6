#include "workers/inline/inline.h"

#include "base/text.h"
#include "base/units.h"
#include "proto/result.h"

#define NOTE_BYTES_MAX 256

/* A note reads "LINE NAME". Code that gets round its table of names could write anything here. */
void inline_note_adopt(int note_fd, PbResult *result, struct arena *arena)
{
    char note[NOTE_BYTES_MAX] = "";
    char *name = note;
    struct error error;
    uint32_t line = 0;

    if (!text_equal(result->verdict, VERDICT_FAILED) ||
        read(note_fd, note, sizeof(note) - 1) <= 0 ||
        units_parse_count(strsep(&name, " "), &line) < 0 || name == NULL)
        return;
    error_set(&error, ERROR_INLINE_NOT_PERMITTED, name, note);
    result->error = error_to_message(&error, arena);
}
