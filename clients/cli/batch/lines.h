/* lines.h: Splits a batch file into lines, without ever waiting for a slow writer. A byte-order
 * mark, CRLF, blank lines and a missing last newline are all accepted. */
#pragma once
#include "proto/message.h"

#define LINE_BYTES_MAX ((size_t)256 * 1024 * 1024)

struct lines;

/* Makes a reader. The caller keeps ownership of the descriptor. */
struct lines *lines_new(int fd);

/* Accepts NULL. */
void lines_free(struct lines *lines);

/* Returns the next line that is not blank, which is valid until the next call. Returns -EAGAIN if
 * the descriptor has to become readable first, -ENODATA at the end, and -EMSGSIZE for a line that
 * is too long, which is skipped. Other errors come from source_read. */
int lines_next(struct lines *lines, Bytes *ret_line);

/* Returns the number of the latest line, counting from 1. */
size_t lines_number(const struct lines *lines);

/* Counts the non-blank lines of a regular file, and returns 0 for any other kind of file. Call it
 * before reading any line. */
size_t lines_count(int fd);
