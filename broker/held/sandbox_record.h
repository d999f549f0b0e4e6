/* sandbox_record.h: Keeps the broker's record of each held sandbox. Its files are in its worker's
 * sandbox store.
 *
 * All of them are in memory. Each change is written to the store, in order with the writes of jobs.
 * Only a sandbox's making waits for the disk: to forget one would be to give its key an empty
 * one. */
#pragma once

#include "base/identifier.h"
#include "broker/broker.h"

/* The sandbox store of the worker inside 'sandgate serve', whatever becomes of its folder. */
#define SANDBOX_STORE_EMBEDDED "embedded"

struct sandbox_record {
    TAILQ_ENTRY(sandbox_record) link;
    struct broker *broker;
    struct arena *arena;
    char id[IDENTIFIER_SIZE];
    const char *owner;
    const char *name; /* Its owner and its key, as one text. */
    PbSandboxRecord *record;
    struct account *account; /* NULL once it has been released. */

    struct arena
        *use_arena; /* Holds the record's principal and grant snapshot; NULL after a restart. */
    struct worker *runner; /* NULL while it is stopped. */
    struct arena *process_owners_arena;
    bool awaits_recheck;

    size_t job_count; /* Unfinished ones. */
    bool is_dirty;
    bool is_stored;
};

struct sandbox_table {
    TAILQ_HEAD(, sandbox_record) all;
    struct index by_id;
    struct index by_name; /* Without the released ones. */
    struct event *sweep;
    struct event *recheck;
};

/* A sandbox's name among all owners', and a sandbox store's among all environments'. */
char *sandbox_record_name(const char *owner, const char *key, struct arena *arena);
char *sandbox_store_name(const char *environment, const char *sandbox_store_id,
                         struct arena *arena);

void sandbox_table_init(struct broker *broker);
int sandbox_table_load(struct broker *broker, struct database *database);

/* For the broker's exit. */
void sandbox_table_clear(struct broker *broker);

/* Each gives NULL if there is none. */
struct sandbox_record *sandbox_record_find(struct broker *broker, const char *owner,
                                           const char *key);
struct sandbox_record *sandbox_record_find_id(struct broker *broker, const char *id);

/* From its row. NULL if that is damaged. */
struct sandbox_record *sandbox_record_load(struct broker *broker, const char *id, Bytes record);

/* Removes it from memory, and leaves its row. */
void sandbox_record_unload(struct sandbox_record *held);

/* Copies the record, and writes it. */
struct sandbox_record *sandbox_record_add(struct broker *broker, const PbSandboxRecord *record);

/* Notes who is using it now, and under what grant. */
void sandbox_record_use(struct sandbox_record *held, const PbPrincipal *principal,
                        const struct grant *grant);

/* Copies the owner into the record's `process_owners`, and empties that list. */
void sandbox_record_add_process_owner(struct sandbox_record *held, const PbProcessOwner *owner);
void sandbox_record_clear_process_owners(struct sandbox_record *held);

/* `on_saved` may be NULL. */
void sandbox_record_save(struct sandbox_record *held, void (*on_saved)(void *context, int status),
                         void *context);

/* Frees its key and its place in its owner's quota. */
void sandbox_record_retire(struct sandbox_record *held);

/* Removes a retired one from memory and from the store. */
void sandbox_record_forget(struct sandbox_record *held);

PbSandbox *sandbox_record_describe(const struct sandbox_record *held, struct arena *arena);
PbSandbox *sandbox_record_describe_stored(const PbSandboxRecord *record, struct arena *arena);
