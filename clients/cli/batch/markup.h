/* markup.h: Holds the helpers that the JUnit and HTML reports share. */
#pragma once

#include <stdio.h>

#include "proto/model/stream.h"
#include "proto/schema.h"

/* A report shows at most this many bytes of each text in a result. */
#define MARKUP_TEXT_BYTES 4096

/* Writes text escaped for HTML or XML, including attribute values. If it is too long, it writes the
 * start and the end, and says how much is left out. */
void markup_write(FILE *file, const char *text);

/* Returns the result's id, or else its line number. */
char *markup_name(const PbResult *result, struct arena *arena);

/* Returns one line that says why the job did not pass. */
char *markup_reason(const PbResult *result, struct arena *arena);

/* Returns the output that best explains a failure: the compiler's, the first failed case's, or the
 * job's own. */
const char *markup_output(const PbResult *result, enum stream stream);
