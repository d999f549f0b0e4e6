/* records.h: Reads every record of a JSON Lines file or a JSON array, and waits for a slow writer.
 */
#pragma once
#include "proto/codec/json.h"

/* Returns 0, or a negative errno with the error filled. It may keep a reference to the record. */
typedef int record_visit_fn(void *context, json_t *record, size_t number, struct error *error);

/* Stops at the first failure, and names its place in the error. Records are as record_parse gives
 * them. A file with none is an error. */
int records_walk(const char *path, record_visit_fn *visit, void *context, struct error *error);
