/* text_file.h: Reads the text files that users write, however their editor encoded them.
 *
 * A byte-order mark names the encoding, and iconv converts it to UTF-8. Nothing is guessed: a file
 * with no mark is passed on as it is, and its reader says what is wrong with any other bytes. In
 * all these functions, `name` is what error messages call the file. */
#pragma once
#include <event2/buffer.h>
#include <iconv.h>

#include "proto/error.h"
#include "proto/message.h"

/* These read to the end. The text has no mark and no NUL, and is followed by a NUL. */
int text_file_read(const char *path, size_t size_max, struct arena *arena, Bytes *ret_text,
                   struct error *error);
int text_file_read_fd(int fd, const char *name, size_t size_max, struct arena *arena,
                      Bytes *ret_text, struct error *error);

/* Gives the token or secret that makes up a text, without any white space or quotes around it. */
int text_file_parse_secret(const char *text, const char *name, struct arena *arena,
                           char **ret_secret, struct error *error);

/* A decoder is for a file that is read in parts. A zeroed one is at the file's start. */
struct text_decoder {
    bool has_begun;
    iconv_t converter; /* NULL unless the file has to be converted. */
};

/* Moves text from one buffer to the other. It leaves behind a character that is not whole yet. */
int text_decode(struct text_decoder *decoder, const char *name, struct evbuffer *from, bool is_last,
                struct evbuffer *into, struct error *error);
void text_decoder_done(struct text_decoder *decoder);
