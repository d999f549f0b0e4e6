#include "broker/held/sandbox_record.h"

#include "authz/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/cluster.h"
#include "broker/jobs/accounts.h"
#include "broker/store/engine.h"

struct saving {
    struct arena *arena;
    struct broker *broker;
    struct sandbox_row row;
    void (*on_saved)(void *context, int status);
    void *context;
};

char *sandbox_store_name(const char *environment, const char *sandbox_store_id, struct arena *arena)
{
    return arena_format(arena, "%s/%s", environment, sandbox_store_id);
}

char *sandbox_record_name(const char *owner, const char *key, struct arena *arena)
{
    return arena_format(arena, "%zu %s%s", strlen(owner), owner, key);
}

struct sandbox_record *sandbox_record_find(struct broker *broker, const char *owner,
                                           const char *key)
{
    AUTO_ARENA struct arena *arena = arena_new();

    return index_find(&broker->sandbox_table->by_name, sandbox_record_name(owner, key, arena));
}

struct sandbox_record *sandbox_record_find_id(struct broker *broker, const char *id)
{
    return index_find(&broker->sandbox_table->by_id, id);
}

static struct sandbox_record *sandbox_record_enter(struct broker *broker, const char *id,
                                                   const PbSandboxRecord *record)
{
    struct sandbox_table *sandbox_table = broker->sandbox_table;
    struct arena *arena = arena_new();
    struct sandbox_record *held = arena_take(arena, sizeof(*held));

    held->broker = broker;
    held->arena = arena;
    held->record = message_copy(arena, record);
    held->owner = owner_of(held->record->principal, arena);
    held->name = sandbox_record_name(held->owner, record->key, arena);
    text_copy(held->id, sizeof(held->id), id);
    TAILQ_INSERT_TAIL(&sandbox_table->all, held, link);
    index_add(&sandbox_table->by_id, held->id, held);

    /* If a release could not be written, the key's later sandbox is the one that counts. */
    struct sandbox_record *earlier = index_find(&sandbox_table->by_name, held->name);
    if (earlier != NULL && !record->is_released)
        sandbox_record_retire(earlier);
    if (!record->is_released) {
        index_add(&sandbox_table->by_name, held->name, held);
        held->account = account_open(broker->accounts, held->owner);
        held->account->sandboxes++;
    }
    return held;
}

struct sandbox_record *sandbox_record_load(struct broker *broker, const char *id, Bytes record)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbSandboxRecord *unpacked = message_unpack(arena, PB_SANDBOX_RECORD, record);

    if (unpacked == NULL || unpacked->principal == NULL || unpacked->settings == NULL)
        return NULL;

    struct sandbox_record *held = sandbox_record_enter(broker, id, unpacked);
    held->is_stored = true;
    held->is_dirty = TAKE(held->record->is_running, false);
    return held;
}

static bool row_load(void *broker, const char *id, Bytes record)
{
    return sandbox_record_load(broker, id, record) != NULL;
}

void sandbox_table_init(struct broker *broker)
{
    broker->sandbox_table = arena_take(broker->arena, sizeof(*broker->sandbox_table));
    TAILQ_INIT(&broker->sandbox_table->all);
}

int sandbox_table_load(struct broker *broker, struct database *database)
{
    return database_sandboxes_walk(database, row_load, broker);
}

static int record_write(struct database *database, void *context)
{
    const struct saving *saving = context;

    return database_sandbox_save(database, &saving->row);
}

static void on_written(void *context, int status)
{
    struct saving *saving = context;

    struct sandbox_record *held = sandbox_record_find_id(saving->broker, saving->row.id);

    if (held != NULL) {
        held->is_stored |= status == 0;
        held->is_dirty |= status < 0;
    }
    if (saving->on_saved != NULL)
        saving->on_saved(saving->context, status);
    arena_free(saving->arena);
}

static void saving_submit(struct sandbox_record *held, struct saving saving, bool is_kept,
                          bool is_durable)
{
    saving.arena = arena_new();
    saving.broker = held->broker;
    saving.row = (struct sandbox_row){
        .id = arena_string(saving.arena, held->id),
        .owner = arena_string(saving.arena, held->owner),
        .name = held->record->is_released ? NULL : arena_string(saving.arena, held->name),
        .sandbox_store = sandbox_store_name(held->record->environment,
                                            held->record->sandbox_store_id, saving.arena),
        .owner_broker = cluster_own_id(held->broker->cluster),
    };
    if (is_kept)
        saving.row.record = message_pack(saving.arena, held->record);
    held->is_dirty = false;
    store_submit(held->broker->store,
                 &(struct store_operation){record_write, on_written,
                                           arena_copy(saving.arena, &saving, sizeof(saving)),
                                           is_durable});
}

void sandbox_record_save(struct sandbox_record *held, void (*on_saved)(void *context, int status),
                         void *context)
{
    saving_submit(held, (struct saving){.on_saved = on_saved, .context = context}, true,
                  on_saved != NULL);
}

struct sandbox_record *sandbox_record_add(struct broker *broker, const PbSandboxRecord *record)
{
    char id[IDENTIFIER_SIZE];

    identifier_new('s', id);
    struct sandbox_record *held = sandbox_record_enter(broker, id, record);
    saving_submit(held, (struct saving){0}, true, true);
    return held;
}

void sandbox_record_use(struct sandbox_record *held, const PbPrincipal *principal,
                        const struct grant *grant)
{
    struct arena *arena = arena_new();

    held->record->principal = message_copy(arena, principal);
    held->record->used_ms = (uint64_t)clock_calendar_ms();
    held->record->snapshot = grant_snapshot(grant, arena);
    held->is_dirty = true;
    arena_free(TAKE(held->use_arena, arena));
}

void sandbox_record_add_process_owner(struct sandbox_record *held, const PbProcessOwner *owner)
{
    PbSandboxRecord *record = held->record;
    struct arena *arena = arena_new();
    PbProcessOwner **owners = NULL;
    size_t count = 0;

    for (size_t i = 0; i < record->n_process_owners; i++)
        ARENA_APPEND(arena, owners, count, message_copy(arena, record->process_owners[i]));
    ARENA_APPEND(arena, owners, count, message_copy(arena, owner));
    record->process_owners = owners;
    record->n_process_owners = count;
    arena_free(TAKE(held->process_owners_arena, arena));
}

void sandbox_record_clear_process_owners(struct sandbox_record *held)
{
    held->record->process_owners = NULL;
    held->record->n_process_owners = 0;
    held->record->has_unlisted_owners = false;
    arena_free(TAKE_POINTER(held->process_owners_arena));
}

void sandbox_record_retire(struct sandbox_record *held)
{
    held->record->is_released = true;
    held->record->used_ms = (uint64_t)clock_calendar_ms();
    held->record->settings->n_env = 0;
    index_remove(&held->broker->sandbox_table->by_name, held->name);
    held->account->sandboxes--;
    account_close(TAKE_POINTER(held->account));
}

static void sandbox_record_free(void *value)
{
    struct sandbox_record *held = value;

    arena_free(held->use_arena);
    arena_free(held->process_owners_arena);
    arena_free(held->arena);
}

void sandbox_record_unload(struct sandbox_record *held)
{
    if (!held->record->is_released)
        sandbox_record_retire(held);
    TAILQ_REMOVE(&held->broker->sandbox_table->all, held, link);
    index_remove(&held->broker->sandbox_table->by_id, held->id);
    sandbox_record_free(held);
}

void sandbox_record_forget(struct sandbox_record *held)
{
    saving_submit(held, (struct saving){0}, false, false);
    sandbox_record_unload(held);
}

void sandbox_table_clear(struct broker *broker)
{
    if (broker->sandbox_table == NULL)
        return;
    loop_forget(&broker->sandbox_table->sweep);
    loop_forget(&broker->sandbox_table->recheck);
    index_clear(&broker->sandbox_table->by_name, NULL);
    index_clear(&broker->sandbox_table->by_id, sandbox_record_free);
}

PbSandbox *sandbox_record_describe(const struct sandbox_record *held, struct arena *arena)
{
    return sandbox_record_describe_stored(message_copy(arena, held->record), arena);
}

PbSandbox *sandbox_record_describe_stored(const PbSandboxRecord *record, struct arena *arena)
{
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
    return sandbox;
}
