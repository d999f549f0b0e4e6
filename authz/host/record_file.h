/* record_file.h: Keeps a small set of records on a worker's host, in a private JSON file in
 * STATE/host. Writers take turns under a lock and replace the file whole, so readers need no
 * lock. */
#pragma once

#include <sys/stat.h>

#include "proto/error.h"
#include "proto/message.h"

struct record_file_type {
    const char *file_name;
    const MessageType *message; /* It has a `version` and `records`. */
    const char *key_field;      /* The text field that tells records apart. */
    /* NULL, or what is wrong with the record. */
    const char *(*record_fault)(const void *record);
};

/* Set the first two members, and leave the rest zeroed. */
struct record_file {
    const struct record_file_type *type;
    const char *state_path;

    struct arena *arena;
    void **records;
    size_t count;
    struct stat facts; /* Of the file that the records came from. */
};

void record_file_done(struct record_file *record_file);
#define AUTO_RECORD_FILE __attribute__((cleanup(record_file_done)))

/* Reads the file again if it has changed, which frees the earlier records. No file is no
 * records. */
int record_file_refresh(struct record_file *record_file, struct error *error);

/* NULL if there is none. */
void *record_file_find(const struct record_file *record_file, const char *key);

/* Saves these records in place of any with their keys, and drops the one with `removed_key`, which
 * may be NULL. All of it happens, or none. */
int record_file_change(struct record_file *record_file, void *const *records, size_t count,
                       const char *removed_key, struct error *error);
