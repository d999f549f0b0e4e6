/* descriptor_set.h: Gives the schema as protoc describes it, with its comments. It is built in, for
 * gRPC's reflection and for OpenAPI, because protobuf-c's own descriptors hold too little. */
#pragma once
#include "base/string_list.h"
#include "proto/schema.h"

struct descriptor_set;

struct descriptor_set *descriptor_set_new(void);

/* Accepts NULL. */
void descriptor_set_free(struct descriptor_set *descriptors);
DEFINE_RELEASE(struct descriptor_set *, descriptor_set_free)

/* Their full names. */
const struct string_list *descriptor_set_services(const struct descriptor_set *descriptors);

/* The name of the file that declares a message, service or one of their members; else NULL. */
const char *descriptor_set_file_of(const struct descriptor_set *descriptors, const char *symbol);

/* The comment before such a symbol; "" if it has none. */
const char *descriptor_set_comment(const struct descriptor_set *descriptors, const char *symbol);

/* The descriptors of a file and of all that it imports; NULL if there is no such file. */
PbReflectedFiles *descriptor_set_files(const struct descriptor_set *descriptors, const char *name,
                                       struct arena *arena);
