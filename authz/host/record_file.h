/* record_file.h: Keeps a small set of records on a worker's host, in a private JSON file in
 * STATE/host. Writers take turns under a lock and replace the file whole, so readers need no
 * lock. */
#pragma once

#include <sys/stat.h>

#include "proto/error.h"
#include "proto/message.h"

struct record_file_type {
    const char *file_name;
    /* This message type must have the fields `version` and `records`. */
    const MessageType *message;
    const char *key_field; /* This names the string field that identifies a record. */
    /* This callback returns what is wrong with a record, or NULL if it is valid. */
    const char *(*record_fault)(const void *record);
    uint32_t version; /* This version is written. It and every earlier one are read. */
};

/* To initialize a record file, set the first two members and leave the rest zeroed. */
struct record_file {
    const struct record_file_type *type;
    const char *state_path;

    struct arena *arena;
    void **records;
    size_t count;
    struct stat facts; /* This is the metadata of the file that the records came from. */
};

void record_file_done(struct record_file *record_file);
#define AUTO_RECORD_FILE __attribute__((cleanup(record_file_done)))

/* Reads the file again if it has changed, which frees the earlier records. A missing file counts as
 * an empty one. */
int record_file_refresh(struct record_file *record_file, struct error *error);

/* Returns the record with that key, or NULL if there is none. */
void *record_file_find(const struct record_file *record_file, const char *key);

/* Saves the records, replacing any with the same keys, and removes the record with `removed_key`
 * unless that is NULL. The change is atomic. */
int record_file_change(struct record_file *record_file, void *const *records, size_t count,
                       const char *removed_key, struct error *error);
