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

/* Returns the full names of the services. */
const struct string_list *descriptor_set_services(const struct descriptor_set *descriptors);

/* Returns the name of the file that declares a message, a service or one of their members, or
 * NULL. */
const char *descriptor_set_file_of(const struct descriptor_set *descriptors, const char *symbol);

/* Returns the comment before that symbol, or "" if it has none. */
const char *descriptor_set_comment(const struct descriptor_set *descriptors, const char *symbol);

/* Returns the descriptors of a file and of all its imports, or NULL if there is no such file. */
PbReflectedFiles *descriptor_set_files(const struct descriptor_set *descriptors, const char *name,
                                       struct arena *arena);
