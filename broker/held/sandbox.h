/* sandbox.h: Keeps the broker's record of each held sandbox. The sandbox's files are in a folder on
 * its worker, which is called the worker's sandbox store.
 *
 * All the records are in memory. Each change is also written to the store, in order with the writes
 * of jobs. The creation of a sandbox waits for the disk, because a caller whose sandbox was
 * forgotten would silently get an empty one under the same key. */
#pragma once
#include "broker/scheduler/lifecycle.h"

struct sandbox {
    TAILQ_ENTRY(sandbox) link;
    struct core *core;
    struct sandbox_table *table;
    struct arena *arena;
    char id[IDENTIFIER_SIZE];
    const char *owner;
    const char *name; /* From sandbox_name. */
    PbSandboxRecord *record;
    struct account *account; /* NULL once it has been released. */

    /* Holds the record's principal and grant snapshot. NULL if it has had no use since a restart.
     */
    struct arena *use_arena;
    struct arena *process_owners_arena;
    struct arena *views_arena;
    /* This has the views that an unfinished Acquire has replaced. It is NULL if there is none. */
    const PbJob *replaced_views;
    struct arena *labels_arena;
    struct arena *network_arena;
    struct arena *access_tokens_arena;
    struct worker *worker; /* The worker that it is running on. NULL while it is stopped. */
    bool awaits_recheck;

    char (*job_ids)[IDENTIFIER_SIZE]; /* Its unfinished jobs, oldest first. */
    size_t job_count;
    bool is_dirty;
    bool is_stored;
};

struct sandbox_table {
    struct core *core;
    struct scheduler *scheduler;
    TAILQ_HEAD(, sandbox) all;
    struct index by_id;
    struct index by_name; /* This leaves out the released ones. */
    struct event *sweep;
    int64_t sweep_due_ms; /* By the calendar. */
    struct event *recheck;
};

/* Whether a caller who may be confined to one sandbox can reach the one with that id. */
bool principal_reaches(const PbPrincipal *principal, const char *sandbox_id);

/* These join two strings into a name that is unique across all owners, or all environments. */
char *sandbox_name(const char *owner, const char *key, struct arena *arena);
char *sandbox_store_name(const char *environment, const char *sandbox_store_id,
                         struct arena *arena);

void sandbox_table_init(struct sandbox_table *table, struct scheduler *scheduler);
void sandbox_table_done(struct sandbox_table *table);

/* Reads all of a lone broker's sandboxes. Call this before the store's thread starts. */
int sandbox_table_load(struct sandbox_table *table, struct database *database);

/* Saves the sandboxes whose latest changes are only in memory. */
void sandbox_table_flush(struct sandbox_table *table);

/* These return NULL if there is no such sandbox. */
struct sandbox *sandbox_find(const struct sandbox_table *table, const char *owner, const char *key);
struct sandbox *sandbox_find_id(const struct sandbox_table *table, const char *id);

/* Adds a sandbox from its stored record. Returns NULL if that is damaged. */
struct sandbox *sandbox_load(struct sandbox_table *table, const char *id, Bytes record);

/* Removes the sandbox from memory, and leaves its row. */
void sandbox_unload(struct sandbox *sandbox);

/* Adds a new sandbox with a copy of the record, and saves it. */
struct sandbox *sandbox_add(struct sandbox_table *table, const PbSandboxRecord *record);

/* Notes who is using the sandbox now, and under which grant. */
void sandbox_use(struct sandbox *sandbox, const PbPrincipal *principal, const struct grant *grant);

/* Counts the sandbox against that worker's limits, or against none if `worker` is NULL. Saves the
 * sandbox if this starts or stops it. */
void sandbox_set_running(struct sandbox *sandbox, struct worker *worker, uint32_t memory_mib);

/* Notes what the sandbox uses, and saves it if that has changed by more than a few percent. */
void sandbox_set_footprint(struct sandbox *sandbox, const PbSandboxFootprint *footprint);

/* Marks the sandbox as running on that worker, for a job that needs its processes. */
void sandbox_start(struct sandbox *sandbox, struct worker *worker, uint32_t memory_mib);

/* Gives the sandbox a copy of the job's views in place of its own, and saves it. */
void sandbox_set_views(struct sandbox *sandbox, const PbJob *job);

/* Call this when an Acquire ends. If it failed, the views that it replaced come back. */
void sandbox_settle_views(struct sandbox *sandbox, bool has_failed);

/* Gives the sandbox a copy of these settings in place of its own. */
void sandbox_set_network(struct sandbox *sandbox, const PbSandboxNetwork *network);

/* These keep `job_ids`. The second accepts an id that is not there. */
void sandbox_add_job(struct sandbox *sandbox, const char *job_id);
void sandbox_remove_job(struct sandbox *sandbox, const char *job_id);

/* Copies the owner into the record's `process_owners`. */
void sandbox_add_process_owner(struct sandbox *sandbox, const PbProcessOwner *owner);

/* With an `on_saved`, the write waits for the disk. It may be NULL. */
void sandbox_save(struct sandbox *sandbox, void (*on_saved)(void *context, int status),
                  void *context);

/* Frees the sandbox's key and its place in its owner's quota. */
void sandbox_retire(struct sandbox *sandbox);

/* Removes a retired sandbox from memory and from the store. */
void sandbox_forget(struct sandbox *sandbox);

/* Returns the worker that has the sandbox's files, or NULL if it is away or draining. */
struct worker *sandbox_home_worker(const struct sandbox *sandbox);

/* Describes a sandbox for callers. The description points into nothing but the arena. */
PbSandbox *sandbox_describe(const char *id, const PbSandboxRecord *original, struct arena *arena);
