/* base64.h: the JSON form of a bytes field. It is here so that clients need no crypto library. */
#pragma once
#include "proto/message.h"

/* The standard alphabet, padded. */
char *base64_encode(struct arena *arena, Bytes bytes);

/* Takes the standard or the URL-safe alphabet, padded or not; else -EINVAL. */
int base64_decode(struct arena *arena, const char *text, Bytes *ret_bytes);
