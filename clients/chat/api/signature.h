/* signature.h: Helps adapters to check the signatures of webhooks. */
#pragma once
#include "proto/message.h"

/* Reports whether a decimal number of seconds since 1970 is within five minutes of now. */
bool time_is_fresh(const char *seconds);

/* Compares two signatures in constant time. */
bool signatures_match(const char *given, const char *expected);

/* Returns the text followed by the content. */
Bytes bytes_prefix(const char *prefix, Bytes content, struct arena *arena);
