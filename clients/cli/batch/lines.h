/* lines.h: Splits a batch file into lines, without ever waiting for a slow writer. A byte-order
 * mark, CRLF, blank lines and a missing last newline are all accepted. */
#pragma once
#include "proto/message.h"

#define LINE_BYTES_MAX ((size_t)256 * 1024 * 1024)

struct lines;

/* Does not take the descriptor. */
struct lines *lines_new(int fd);

/* Accepts NULL. */
void lines_free(struct lines *lines);

/* Gives the next line that is not blank, which lasts until the next call. Returns -EAGAIN if the
 * descriptor has to become readable first, -ENODATA at the end, and -EMSGSIZE for a line that is
 * too long, which is skipped. Other errors are those of source_read. */
int lines_next(struct lines *lines, Bytes *ret_line);

/* The number of the latest line, from 1. */
size_t lines_number(const struct lines *lines);

/* How many lines that are not blank a regular file has; 0 for anything else. Call it first. */
size_t lines_count(int fd);
