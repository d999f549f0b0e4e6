/* digest.h: SHA-256, as lower-case hexadecimal. */
#pragma once
#include "proto/message.h"

#define DIGEST_TEXT_SIZE 65

/* Returns `text`. */
char *digest_of(Bytes bytes, char text[DIGEST_TEXT_SIZE]);
