/* document.h: Reads a YAML file into a JSON tree that remembers where each key was written. */
#pragma once
#include "proto/codec/json.h"

struct document;

struct document *document_new(void);

/* Accepts NULL. */
void document_free(struct document *document);
DEFINE_RELEASE(struct document *, document_free)

/* Reads YAML and merges it over what the document holds: maps by key; lists and scalars are
 * replaced. `name` is what errors call the file. */
int document_add(struct document *document, const char *name, const char *text, size_t size,
                 struct error *error);

int document_to_message(const struct document *document, struct arena *arena,
                        const MessageType *type, void *ret_message, struct error *error);

/* Rewrites an error whose target is a key's path as config.invalid, with file and line.
 * Returns a negative errno. */
int document_blame(const struct document *document, struct error *error);
