/* ledger.h: a small store of records on a worker's host, as a private JSON file in STATE/host.
 * Writers take turns under a lock and replace the file whole, so readers need no lock. */
#pragma once

#include <sys/stat.h>

#include "proto/error.h"

struct ledger_type {
    const char *file_name;
    const MessageType *message; /* It has a `version` and `records`. */
    const char *key_field;      /* The text field that tells records apart. */
    /* NULL, or what is wrong with the record. */
    const char *(*record_fault)(const void *record);
};

/* Set the first two members, and leave the rest zeroed. */
struct ledger {
    const struct ledger_type *type;
    const char *state_path;

    struct arena *arena;
    void **records;
    size_t count;
    struct stat facts; /* Of the file that the records came from. */
};

void ledger_done(struct ledger *ledger);
#define AUTO_LEDGER __attribute__((cleanup(ledger_done)))

/* Reads the file again if it has changed, which frees the earlier records. No file is no records.
 */
int ledger_refresh(struct ledger *ledger, struct error *error);

/* NULL if there is none. */
void *ledger_find(const struct ledger *ledger, const char *key);

/* Saves these records in place of any with their keys, and drops the one with `removed_key`, which
 * may be NULL. All of it happens, or none. */
int ledger_change(struct ledger *ledger, void *const *records, size_t count,
                  const char *removed_key, struct error *error);
