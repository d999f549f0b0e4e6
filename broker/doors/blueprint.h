/* blueprint.h: the schema as protoc describes it, comments and all. It is built in, for gRPC's
 * reflection and for OpenAPI, because protobuf-c's own descriptors hold too little. */
#pragma once
#include "base/words.h"
#include "proto/schema.h"

struct blueprint;

struct blueprint *blueprint_new(void);

/* Accepts NULL. */
void blueprint_free(struct blueprint *blueprint);
DEFINE_RELEASE(struct blueprint *, blueprint_free)

/* Their full names. */
const struct words *blueprint_services(const struct blueprint *blueprint);

/* The name of the file that declares a message, service or one of their members; else NULL. */
const char *blueprint_file_of(const struct blueprint *blueprint, const char *symbol);

/* The comment before such a symbol; "" if it has none. */
const char *blueprint_comment(const struct blueprint *blueprint, const char *symbol);

/* The descriptors of a file and of all that it imports; NULL if there is no such file. */
PbReflectedFiles *blueprint_files(const struct blueprint *blueprint, const char *name,
                                  struct arena *arena);
