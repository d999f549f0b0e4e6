/* markup.h: Holds the helpers that the JUnit and HTML reports share. */
#pragma once

#include <stdio.h>

#include "proto/model/stream.h"
#include "proto/schema.h"

/* How much of each text of a result a report shows. */
#define MARKUP_TEXT_BYTES 4096

/* Writes text so that it stays text in HTML or XML, in an attribute too. Past the bound it keeps
 * the start and the end, and says how much is left out. */
void markup_write(FILE *file, const char *text);

/* Its id, or else its line. */
char *markup_name(const PbResult *result, struct arena *arena);

/* One line on why it did not pass. */
char *markup_reason(const PbResult *result, struct arena *arena);

/* What explains it best: the compiler's output, that of the first case that failed, or its own. */
const char *markup_output(const PbResult *result, enum stream stream);
