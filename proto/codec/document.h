/* document.h: Reads a YAML file into a JSON tree that remembers where each key was written. */
#pragma once
#include "proto/codec/json.h"

struct document;

struct document *document_new(void);

/* Accepts NULL. */
void document_free(struct document *document);
DEFINE_RELEASE(struct document *, document_free)

/* Reads YAML and merges it into the document. Maps are merged by key, and lists and scalars are
 * replaced. Error messages use `name` as the file's name. */
int document_add(struct document *document, const char *name, const char *text, size_t size,
                 struct error *error);

int document_to_message(const struct document *document, struct arena *arena,
                        const MessageType *type, void *ret_message, struct error *error);

/* Turns an error whose target is a key's path into config.invalid, with the key's file and line.
 * Returns a negative errno. */
int document_locate_error(const struct document *document, struct error *error);
