/* tenancy.h: the held sandboxes, as the broker knows them. Their files are on their workers'
 * shelves.
 *
 * All of them are in memory. Each change is written to the store, in order with the writes of jobs.
 * Only a sandbox's making waits for the disk: to forget one would be to give its key an empty one.
 */
#pragma once

#include "base/identifier.h"
#include "broker/broker.h"

/* The shelf of the worker inside 'sandgate serve', whatever becomes of its folder. */
#define SHELF_EMBEDDED "embedded"

struct tenancy {
    TAILQ_ENTRY(tenancy) link;
    struct broker *broker;
    struct arena *arena;
    char id[IDENTIFIER_SIZE];
    const char *owner;
    const char *name; /* Its owner and its key, as one text. */
    PbTenancy *record;
    struct account *account; /* NULL once it has been released. */

    struct arena *use_arena; /* Holds the record's principal and footing; NULL after a restart. */
    struct worker *runner;   /* NULL while it is stopped. */
    struct arena *process_owners_arena;
    bool awaits_recheck;

    size_t job_count; /* Unfinished ones. */
    bool is_dirty;
    bool is_stored;
};

struct tenancies {
    TAILQ_HEAD(, tenancy) all;
    struct index by_id;
    struct index by_name; /* Without the released ones. */
    struct event *sweep;
    struct event *recheck;
};

/* A sandbox's name among all owners', and a shelf's among all environments'. */
char *tenancy_name(const char *owner, const char *key, struct arena *arena);
char *shelf_name(const char *environment, const char *shelf_id, struct arena *arena);

void tenancies_init(struct broker *broker);
int tenancies_load(struct broker *broker, struct database *database);

/* For the broker's exit. */
void tenancies_clear(struct broker *broker);

/* Each gives NULL if there is none. */
struct tenancy *tenancy_find(struct broker *broker, const char *owner, const char *key);
struct tenancy *tenancy_find_id(struct broker *broker, const char *id);

/* From its row. NULL if that is damaged. */
struct tenancy *tenancy_load(struct broker *broker, const char *id, Bytes record);

/* Removes it from memory, and leaves its row. */
void tenancy_unload(struct tenancy *tenancy);

/* Copies the record, and writes it. */
struct tenancy *tenancy_add(struct broker *broker, const PbTenancy *record);

/* Notes who is using it now, and under what grant. */
void tenancy_use(struct tenancy *tenancy, const PbPrincipal *principal, const struct grant *grant);

/* Copies the owner into the record's `process_owners`, and empties that list. */
void tenancy_add_process_owner(struct tenancy *tenancy, const PbProcessOwner *owner);
void tenancy_clear_process_owners(struct tenancy *tenancy);

/* `on_saved` may be NULL. */
void tenancy_save(struct tenancy *tenancy, void (*on_saved)(void *context, int status),
                  void *context);

/* Frees its key and its place in its owner's quota. */
void tenancy_retire(struct tenancy *tenancy);

/* Removes a retired one from memory and from the store. */
void tenancy_forget(struct tenancy *tenancy);

PbSandbox *tenancy_describe(const struct tenancy *tenancy, struct arena *arena);
PbSandbox *tenancy_describe_record(const PbTenancy *record, struct arena *arena);
