/* record.h: Parses one line of a file that a program such as pandas wrote.
 *
 * Such programs write a number wherever a text looks like one. So each number becomes a string,
 * with exactly the digits that were written. Numeric fields accept such strings too. NaN, which
 * stands for a missing value, becomes null. */
#pragma once
#include "proto/codec/json.h"
#include "proto/message.h"

/* The caller owns the tree. Its strings may hold invalid UTF-8, as with json_parse_bytes. */
int record_parse(Bytes line, json_t **ret_tree, struct error *error);
