/* base64.h: Encodes and decodes base64, which is the JSON form of a bytes field. OpenSSL's decoder
 * does not take the URL-safe alphabet or missing padding, which protobuf's JSON mapping allows. */
#pragma once
#include "proto/message.h"

/* Encodes with the standard alphabet and with padding. */
char *base64_encode(struct arena *arena, Bytes bytes);

/* Decodes the standard or the URL-safe alphabet, with or without padding. Returns -EINVAL for
 * anything else. */
int base64_decode(struct arena *arena, const char *text, Bytes *ret_bytes);
