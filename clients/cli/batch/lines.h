/* lines.h: Splits a batch file into lines, without ever waiting for a slow writer. CRLF, blank
 * lines and a missing last newline are all accepted.
 *
 * If the file is a JSON array, or starts with an indented object, each entry counts as one line. */
#pragma once
#include "proto/error.h"
#include "proto/message.h"

#define LINE_BYTES_MAX ((size_t)256 * 1024 * 1024)

struct lines;

/* Makes a reader. The caller keeps the descriptor, and the name for error messages. */
struct lines *lines_new(int fd, const char *name);

/* Accepts NULL. */
void lines_free(struct lines *lines);

/* Returns the next line that is not blank, which is valid until the next call. Returns -EMSGSIZE,
 * and fills the error, for a line that is too long, which is skipped. Other failures are those of
 * source_read. */
int lines_next(struct lines *lines, Bytes *ret_line, struct error *error);

/* Returns the number of the latest line, counting from 1. */
size_t lines_number(const struct lines *lines);

/* Returns what that number counts: "line" or "entry". */
const char *lines_unit(const struct lines *lines);

/* Counts the non-blank lines of a regular file, and returns 0 for any other kind of file. Call it
 * before reading any line. */
size_t lines_count(int fd);
