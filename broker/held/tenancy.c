#include "broker/held/tenancy.h"

#include "authz/delegation.h"
#include "authz/grant_private.h"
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

char *shelf_name(const char *environment, const char *shelf_id, struct arena *arena)
{
    return arena_format(arena, "%s/%s", environment, shelf_id);
}

char *tenancy_name(const char *owner, const char *key, struct arena *arena)
{
    return arena_format(arena, "%zu %s%s", strlen(owner), owner, key);
}

struct tenancy *tenancy_find(struct broker *broker, const char *owner, const char *key)
{
    AUTO_ARENA struct arena *arena = arena_new();

    return index_find(&broker->tenancies->by_name, tenancy_name(owner, key, arena));
}

struct tenancy *tenancy_find_id(struct broker *broker, const char *id)
{
    return index_find(&broker->tenancies->by_id, id);
}

static struct tenancy *tenancy_enter(struct broker *broker, const char *id, const PbTenancy *record)
{
    struct tenancies *tenancies = broker->tenancies;
    struct arena *arena = arena_new();
    struct tenancy *tenancy = arena_take(arena, sizeof(*tenancy));

    tenancy->broker = broker;
    tenancy->arena = arena;
    tenancy->record = message_copy(arena, record);
    tenancy->owner = owner_of(tenancy->record->principal, arena);
    tenancy->name = tenancy_name(tenancy->owner, record->key, arena);
    text_copy(tenancy->id, sizeof(tenancy->id), id);
    TAILQ_INSERT_TAIL(&tenancies->all, tenancy, link);
    index_add(&tenancies->by_id, tenancy->id, tenancy);

    /* If a release could not be written, the key's later sandbox is the one that counts. */
    struct tenancy *earlier = index_find(&tenancies->by_name, tenancy->name);
    if (earlier != NULL && !record->is_released)
        tenancy_retire(earlier);
    if (!record->is_released) {
        index_add(&tenancies->by_name, tenancy->name, tenancy);
        tenancy->account = account_open(broker->accounts, tenancy->owner);
        tenancy->account->sandboxes++;
    }
    return tenancy;
}

struct tenancy *tenancy_load(struct broker *broker, const char *id, Bytes record)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbTenancy *unpacked = message_unpack(arena, PB_TENANCY, record);

    if (unpacked == NULL || unpacked->principal == NULL || unpacked->settings == NULL)
        return NULL;

    struct tenancy *tenancy = tenancy_enter(broker, id, unpacked);
    tenancy->is_stored = true;
    tenancy->is_dirty = TAKE(tenancy->record->is_running, false);
    return tenancy;
}

static bool row_load(void *broker, const char *id, Bytes record)
{
    return tenancy_load(broker, id, record) != NULL;
}

void tenancies_init(struct broker *broker)
{
    broker->tenancies = arena_take(broker->arena, sizeof(*broker->tenancies));
    TAILQ_INIT(&broker->tenancies->all);
}

int tenancies_load(struct broker *broker, struct database *database)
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

    struct tenancy *tenancy = tenancy_find_id(saving->broker, saving->row.id);

    if (tenancy != NULL) {
        tenancy->is_stored |= status == 0;
        tenancy->is_dirty |= status < 0;
    }
    if (saving->on_saved != NULL)
        saving->on_saved(saving->context, status);
    arena_free(saving->arena);
}

static void saving_submit(struct tenancy *tenancy, struct saving saving, bool is_kept,
                          bool is_durable)
{
    saving.arena = arena_new();
    saving.broker = tenancy->broker;
    saving.row = (struct sandbox_row){
        .id = arena_string(saving.arena, tenancy->id),
        .owner = arena_string(saving.arena, tenancy->owner),
        .name = tenancy->record->is_released ? NULL : arena_string(saving.arena, tenancy->name),
        .shelf = shelf_name(tenancy->record->environment, tenancy->record->shelf_id, saving.arena),
        .keeper = cluster_own_id(tenancy->broker->cluster),
    };
    if (is_kept)
        saving.row.record = message_pack(saving.arena, tenancy->record);
    tenancy->is_dirty = false;
    store_submit(tenancy->broker->store,
                 &(struct errand){record_write, on_written,
                                  arena_copy(saving.arena, &saving, sizeof(saving)), is_durable});
}

void tenancy_save(struct tenancy *tenancy, void (*on_saved)(void *context, int status),
                  void *context)
{
    saving_submit(tenancy, (struct saving){.on_saved = on_saved, .context = context}, true,
                  on_saved != NULL);
}

struct tenancy *tenancy_add(struct broker *broker, const PbTenancy *record)
{
    char id[IDENTIFIER_SIZE];

    identifier_new('s', id);
    struct tenancy *tenancy = tenancy_enter(broker, id, record);
    saving_submit(tenancy, (struct saving){0}, true, true);
    return tenancy;
}

void tenancy_use(struct tenancy *tenancy, const PbPrincipal *principal, const struct grant *grant)
{
    struct arena *arena = arena_new();

    tenancy->record->principal = message_copy(arena, principal);
    tenancy->record->used_ms = (uint64_t)clock_calendar_ms();
    tenancy->record->footing = grant_footing(grant, arena);
    tenancy->is_dirty = true;
    arena_free(TAKE(tenancy->use_arena, arena));
}

void tenancy_add_process_owner(struct tenancy *tenancy, const PbProcessOwner *owner)
{
    PbTenancy *record = tenancy->record;
    struct arena *arena = arena_new();
    PbProcessOwner **owners = NULL;
    size_t count = 0;

    for (size_t i = 0; i < record->n_process_owners; i++)
        ARENA_APPEND(arena, owners, count, message_copy(arena, record->process_owners[i]));
    ARENA_APPEND(arena, owners, count, message_copy(arena, owner));
    record->process_owners = owners;
    record->n_process_owners = count;
    arena_free(TAKE(tenancy->process_owners_arena, arena));
}

void tenancy_clear_process_owners(struct tenancy *tenancy)
{
    tenancy->record->process_owners = NULL;
    tenancy->record->n_process_owners = 0;
    tenancy->record->has_unlisted_owners = false;
    arena_free(TAKE_POINTER(tenancy->process_owners_arena));
}

void tenancy_retire(struct tenancy *tenancy)
{
    tenancy->record->is_released = true;
    tenancy->record->used_ms = (uint64_t)clock_calendar_ms();
    tenancy->record->settings->n_env = 0;
    index_remove(&tenancy->broker->tenancies->by_name, tenancy->name);
    tenancy->account->sandboxes--;
    account_close(TAKE_POINTER(tenancy->account));
}

static void tenancy_free(void *value)
{
    struct tenancy *tenancy = value;

    arena_free(tenancy->use_arena);
    arena_free(tenancy->process_owners_arena);
    arena_free(tenancy->arena);
}

void tenancy_unload(struct tenancy *tenancy)
{
    if (!tenancy->record->is_released)
        tenancy_retire(tenancy);
    TAILQ_REMOVE(&tenancy->broker->tenancies->all, tenancy, link);
    index_remove(&tenancy->broker->tenancies->by_id, tenancy->id);
    tenancy_free(tenancy);
}

void tenancy_forget(struct tenancy *tenancy)
{
    saving_submit(tenancy, (struct saving){0}, false, false);
    tenancy_unload(tenancy);
}

void tenancies_clear(struct broker *broker)
{
    if (broker->tenancies == NULL)
        return;
    loop_forget(&broker->tenancies->sweep);
    loop_forget(&broker->tenancies->recheck);
    index_clear(&broker->tenancies->by_name, NULL);
    index_clear(&broker->tenancies->by_id, tenancy_free);
}

PbSandbox *tenancy_describe(const struct tenancy *tenancy, struct arena *arena)
{
    return tenancy_describe_record(message_copy(arena, tenancy->record), arena);
}

PbSandbox *tenancy_describe_record(const PbTenancy *record, struct arena *arena)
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
