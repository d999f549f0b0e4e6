/* methods.h: The method table has one row for each call. Every listener reaches the broker through
 * it. rpc/method.h explains the columns. */
#pragma once
#include "broker/rpc/method.h"
#include "proto/calls.h"

extern const struct method methods[CALL_COUNT];

/* Stops the program if any call lacks a handler or a permission. */
void methods_verify(void);
