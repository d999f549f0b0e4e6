#include "broker/held/sandbox.h"

#include <sys/param.h>

#include "authz/policy/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/job/accounts.h"
#include "broker/store/sql/engine.h"
#include "broker/store/tables/sandboxes.h"
#include "proto/model/result.h"

/* A sandbox's footprint is saved again once it has changed by one part in this many. */
#define SIZE_CHANGE_PART 32

struct saving {
    struct arena *arena;
    struct sandbox_table *table;
    struct sandbox_row row;
    void (*on_saved)(void *context, int status);
    void *context;
};

bool principal_reaches(const PbPrincipal *principal, const char *sandbox_id)
{
    return text_is_empty(principal->sandbox_id) || text_equal(principal->sandbox_id, sandbox_id);
}

char *sandbox_store_name(const char *environment, const char *sandbox_store_id, struct arena *arena)
{
    return arena_format(arena, "%s/%s", environment, sandbox_store_id);
}

char *sandbox_name(const char *owner, const char *key, struct arena *arena)
{
    return arena_format(arena, "%zu %s%s", strlen(owner), owner, key);
}

struct sandbox *sandbox_find(const struct sandbox_table *table, const char *owner, const char *key)
{
    AUTO_ARENA struct arena *arena = arena_new();

    return index_find(&table->by_name, sandbox_name(owner, key, arena));
}

struct sandbox *sandbox_find_id(const struct sandbox_table *table, const char *id)
{
    return index_find(&table->by_id, id);
}

static struct sandbox *sandbox_enter(struct sandbox_table *table, const char *id,
                                     const PbSandboxRecord *record)
{
    struct arena *arena = arena_new();
    struct sandbox *sandbox = arena_take(arena, sizeof(*sandbox));

    sandbox->core = table->core;
    sandbox->table = table;
    sandbox->arena = arena;
    sandbox->record = message_copy(arena, record);
    sandbox->owner = owner_of(sandbox->record->principal, arena);
    sandbox->name = sandbox_name(sandbox->owner, record->key, arena);
    text_copy(sandbox->id, sizeof(sandbox->id), id);
    TAILQ_INSERT_TAIL(&table->all, sandbox, link);
    index_add(&table->by_id, sandbox->id, sandbox);

    /* Two records can have one key if the release of the first was never written. The later one
     * wins. */
    struct sandbox *earlier = index_find(&table->by_name, sandbox->name);
    if (earlier != NULL && !record->is_released)
        sandbox_retire(earlier);
    if (!record->is_released) {
        index_add(&table->by_name, sandbox->name, sandbox);
        sandbox->account = account_open(table->scheduler->registry.accounts, sandbox->owner);
        sandbox->account->sandboxes++;
        account_note_roles(sandbox->account, table->core->authority.policy, record->principal);
    }
    return sandbox;
}

struct sandbox *sandbox_load(struct sandbox_table *table, const char *id, Bytes record)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbSandboxRecord *unpacked = message_unpack(arena, PB_SANDBOX_RECORD, record);

    if (unpacked == NULL || unpacked->principal == NULL || unpacked->settings == NULL)
        return NULL;

    struct sandbox *sandbox = sandbox_enter(table, id, unpacked);
    sandbox->is_stored = true;
    sandbox->is_dirty = TAKE(sandbox->record->is_running, false);
    return sandbox;
}

static bool row_load(void *table, const char *id, Bytes record)
{
    return sandbox_load(table, id, record) != NULL;
}

void sandbox_table_init(struct sandbox_table *table, struct scheduler *scheduler)
{
    *table = (struct sandbox_table){scheduler->core, scheduler};
    TAILQ_INIT(&table->all);
}

int sandbox_table_load(struct sandbox_table *table, struct database *database)
{
    return database_sandboxes_walk(database, row_load, table);
}

static int record_write(struct database *database, void *context)
{
    const struct saving *saving = context;

    return database_sandbox_save(database, &saving->row);
}

static void on_written(void *context, int status)
{
    struct saving *saving = context;

    struct sandbox *sandbox = sandbox_find_id(saving->table, saving->row.id);

    if (sandbox != NULL) {
        sandbox->is_stored |= status == 0;
        sandbox->is_dirty |= status < 0;
    }
    if (saving->on_saved != NULL)
        saving->on_saved(saving->context, status);
    arena_free(saving->arena);
}

static void saving_submit(struct sandbox *sandbox, struct saving saving, bool is_kept,
                          bool is_durable)
{
    saving.arena = arena_new();
    saving.table = sandbox->table;
    saving.row = (struct sandbox_row){
        .id = arena_string(saving.arena, sandbox->id),
        .owner = arena_string(saving.arena, sandbox->owner),
        .name = sandbox->record->is_released ? NULL : arena_string(saving.arena, sandbox->name),
        .sandbox_store = sandbox_store_name(sandbox->record->environment,
                                            sandbox->record->sandbox_store_id, saving.arena),
        .owner_broker = sandbox->core->coordinator.broker_id,
    };
    if (is_kept)
        saving.row.record = message_pack(saving.arena, sandbox->record);
    sandbox->is_dirty = false;
    store_submit(sandbox->core->store,
                 &(struct store_operation){record_write, on_written,
                                           arena_copy(saving.arena, &saving, sizeof(saving)),
                                           is_durable});
}

void sandbox_save(struct sandbox *sandbox, void (*on_saved)(void *context, int status),
                  void *context)
{
    saving_submit(sandbox, (struct saving){.on_saved = on_saved, .context = context}, true,
                  on_saved != NULL);
}

void sandbox_table_flush(struct sandbox_table *table)
{
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &table->all, link)
        if (sandbox->is_dirty)
            sandbox_save(sandbox, NULL, NULL);
}

struct sandbox *sandbox_add(struct sandbox_table *table, const PbSandboxRecord *record)
{
    char id[IDENTIFIER_SIZE];

    identifier_new('s', id);
    struct sandbox *sandbox = sandbox_enter(table, id, record);
    saving_submit(sandbox, (struct saving){0}, true, true);
    return sandbox;
}

void sandbox_use(struct sandbox *sandbox, const PbPrincipal *principal, const struct grant *grant)
{
    struct arena *arena = arena_new();

    sandbox->record->principal = message_copy(arena, principal);
    sandbox->record->used_ms = (uint64_t)clock_calendar_ms();
    sandbox->record->snapshot = grant_snapshot(grant, arena);
    sandbox->record->limits = message_copy(arena, &grant_parameters(grant)->sandbox_limits);
    sandbox->is_dirty = true;
    arena_free(TAKE(sandbox->use_arena, arena));
}

static PbJob *views_copy(const PbJob *job, struct arena *arena)
{
    PbJob *copy = pb_job_new(arena);

    for (size_t i = 0; i < job->n_views; i++)
        ARENA_APPEND(arena, copy->views, copy->n_views, message_copy(arena, job->views[i]));
    return copy;
}

void sandbox_set_views(struct sandbox *sandbox, const PbJob *job)
{
    PbJob *settings = sandbox->record->settings;
    struct arena *arena = arena_new();
    const PbJob *copy = views_copy(job, arena);

    sandbox->replaced_views =
        views_copy(sandbox->replaced_views != NULL ? sandbox->replaced_views : settings, arena);
    settings->views = copy->views;
    settings->n_views = copy->n_views;
    arena_free(TAKE(sandbox->views_arena, arena));
    sandbox_save(sandbox, NULL, NULL);
}

void sandbox_settle_views(struct sandbox *sandbox, bool has_failed)
{
    if (has_failed && sandbox->replaced_views != NULL)
        sandbox_set_views(sandbox, sandbox->replaced_views);
    sandbox->replaced_views = NULL;
}

void sandbox_set_network(struct sandbox *sandbox, const PbSandboxNetwork *network)
{
    PbJob *settings = sandbox->record->settings;
    struct arena *arena = arena_new();
    const PbSandboxNetwork *copy = message_copy(arena, network);

    settings->offline = copy->offline;
    settings->only_hosts = copy->only_hosts;
    settings->n_only_hosts = copy->n_only_hosts;
    arena_free(TAKE(sandbox->network_arena, arena));
}

void sandbox_add_job(struct sandbox *sandbox, const char *job_id)
{
    sandbox->job_ids =
        memory_require(reallocarray(sandbox->job_ids, sandbox->job_count + 1, IDENTIFIER_SIZE));
    text_copy(sandbox->job_ids[sandbox->job_count++], IDENTIFIER_SIZE, job_id);
}

void sandbox_remove_job(struct sandbox *sandbox, const char *job_id)
{
    for (size_t i = 0; i < sandbox->job_count; i++) {
        if (text_equal(sandbox->job_ids[i], job_id)) {
            sandbox->job_count--;
            memmove(sandbox->job_ids + i, sandbox->job_ids + i + 1,
                    (sandbox->job_count - i) * IDENTIFIER_SIZE);
            return;
        }
    }
}

void sandbox_add_process_owner(struct sandbox *sandbox, const PbProcessOwner *owner)
{
    PbSandboxRecord *record = sandbox->record;
    struct arena *arena = arena_new();
    PbProcessOwner **owners = NULL;
    size_t count = 0;

    for (size_t i = 0; i < record->n_process_owners; i++)
        ARENA_APPEND(arena, owners, count, message_copy(arena, record->process_owners[i]));
    ARENA_APPEND(arena, owners, count, message_copy(arena, owner));
    record->process_owners = owners;
    record->n_process_owners = count;
    arena_free(TAKE(sandbox->process_owners_arena, arena));
}

static void worker_set(struct sandbox *sandbox, struct worker *worker, uint32_t memory_mib)
{
    if (sandbox->worker != NULL) {
        sandbox->worker->running_sandboxes--;
        sandbox->worker->running_memory_mib -= sandbox->record->memory_mib;
    }
    sandbox->worker = worker;
    if (worker != NULL) {
        sandbox->record->memory_mib = memory_mib;
        worker->running_sandboxes++;
        worker->running_memory_mib += memory_mib;
    }
}

static bool size_has_changed(uint64_t saved, uint64_t present)
{
    return MAX(saved, present) - MIN(saved, present) > saved / SIZE_CHANGE_PART;
}

void sandbox_set_footprint(struct sandbox *sandbox, const PbSandboxFootprint *footprint)
{
    PbSandboxRecord *record = sandbox->record;

    if (!size_has_changed(record->memory_bytes, footprint->memory_bytes) &&
        !size_has_changed(record->disk_bytes, footprint->disk_bytes))
        return;
    record->memory_bytes = footprint->memory_bytes;
    record->disk_bytes = footprint->disk_bytes;
    sandbox_save(sandbox, NULL, NULL);
}

void sandbox_set_running(struct sandbox *sandbox, struct worker *worker, uint32_t memory_mib)
{
    bool is_running = worker != NULL;

    worker_set(sandbox, worker, memory_mib);
    if (!is_running)
        sandbox->record->memory_bytes = 0;
    else if (!text_equal(sandbox->record->worker_name, worker->name))
        sandbox->record->worker_name = arena_string(sandbox->arena, worker->name);
    if (TAKE(sandbox->record->is_running, is_running) != is_running)
        sandbox_save(sandbox, NULL, NULL);
}

static void process_owners_forget(struct sandbox *sandbox)
{
    sandbox->record->process_owners = NULL;
    sandbox->record->n_process_owners = 0;
    sandbox->record->has_unlisted_owners = false;
    arena_free(TAKE_POINTER(sandbox->process_owners_arena));
}

/* The owners of the previous run's processes are forgotten here, and not when the sandbox is
 * stopped, because the order to stop may be lost on the way to the worker. */
void sandbox_start(struct sandbox *sandbox, struct worker *worker, uint32_t memory_mib)
{
    PbSandboxRecord *record = sandbox->record;
    bool keeps_processes = record->snapshot != NULL && record->snapshot->needs_gvisor;

    if (sandbox->worker == NULL && !record->keeps_processes)
        process_owners_forget(sandbox);
    record->is_template = false;
    /* Nobody will check the rights of the processes in its checkpoints any more. */
    record->process_generation += record->keeps_processes && !keeps_processes;
    if (TAKE(record->keeps_processes, keeps_processes) != keeps_processes)
        sandbox_save(sandbox, NULL, NULL);
    sandbox_set_running(sandbox, worker, memory_mib);
}

struct worker *sandbox_home_worker(const struct sandbox *sandbox)
{
    return pool_find_sandbox_store(&sandbox->table->scheduler->pool, sandbox->record);
}

void sandbox_retire(struct sandbox *sandbox)
{
    sandbox->record->is_released = true;
    sandbox->record->used_ms = (uint64_t)clock_calendar_ms();
    sandbox->record->settings->n_env = 0;
    sandbox->record->n_access_tokens = 0;
    index_remove(&sandbox->table->by_name, sandbox->name);
    sandbox->account->sandboxes--;
    account_close(TAKE_POINTER(sandbox->account));
}

static void sandbox_free(void *value)
{
    struct sandbox *sandbox = value;

    free(sandbox->job_ids);
    arena_free(sandbox->use_arena);
    arena_free(sandbox->views_arena);
    arena_free(sandbox->labels_arena);
    arena_free(sandbox->network_arena);
    arena_free(sandbox->access_tokens_arena);
    arena_free(sandbox->process_owners_arena);
    arena_free(sandbox->arena);
}

void sandbox_unload(struct sandbox *sandbox)
{
    worker_set(sandbox, NULL, 0);
    if (!sandbox->record->is_released)
        sandbox_retire(sandbox);
    TAILQ_REMOVE(&sandbox->table->all, sandbox, link);
    index_remove(&sandbox->table->by_id, sandbox->id);
    sandbox_free(sandbox);
}

void sandbox_forget(struct sandbox *sandbox)
{
    saving_submit(sandbox, (struct saving){0}, false, false);
    sandbox_unload(sandbox);
}

void sandbox_table_done(struct sandbox_table *table)
{
    loop_forget(&table->sweep);
    loop_forget(&table->recheck);
    index_clear(&table->by_name, NULL);
    index_clear(&table->by_id, sandbox_free);
}

PbSandbox *sandbox_describe(const char *id, const PbSandboxRecord *original, struct arena *arena)
{
    const PbSandboxRecord *record = message_copy(arena, original);
    PbSandbox *sandbox = pb_sandbox_new(arena);

    sandbox->sandbox = record->key;
    sandbox->owner = (char *)owner_of(record->principal, arena);
    sandbox->state = record->is_running ? "running" : "stopped";
    if (record->is_released)
        sandbox->state = "released";
    sandbox->profile = record->settings->profile;
    sandbox->image = record->settings->image;
    sandbox->environment = record->environment;
    sandbox->created_at =
        clock_format((int64_t)record->created_ms, arena_take(arena, CLOCK_TEXT_SIZE));
    sandbox->used_at = clock_format((int64_t)record->used_ms, arena_take(arena, CLOCK_TEXT_SIZE));
    if (record->expires_ms != 0)
        sandbox->expires_at =
            clock_format((int64_t)record->expires_ms, arena_take(arena, CLOCK_TEXT_SIZE));
    sandbox->at_expiry = record->at_expiry;
    sandbox->isolation = record->snapshot != NULL && record->snapshot->needs_gvisor
                             ? ISOLATION_GVISOR
                             : ISOLATION_SANDBOX;
    sandbox->paused = record->is_paused;
    sandbox->keeps_processes =
        text_equal(sandbox->state, "running") ||
        (record->keeps_processes && !record->was_killed && !record->is_released);
    sandbox->worker = text_is_empty(record->manifest) ? record->worker_name : "";
    sandbox->memory_bytes = record->is_running ? record->memory_bytes : 0;
    sandbox->disk_bytes = record->disk_bytes;
    sandbox->sandbox_id = arena_string(arena, id);
    sandbox->labels = (PbSandboxLabelsEntry **)record->labels;
    sandbox->n_labels = record->n_labels;
    sandbox->limits = record->limits;
    sandbox->offline = record->settings->offline;
    sandbox->only_hosts = record->settings->only_hosts;
    sandbox->n_only_hosts = record->settings->n_only_hosts;
    return sandbox;
}
