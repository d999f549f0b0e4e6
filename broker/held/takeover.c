#include "broker/held/takeover.h"

#include <sys/param.h>

#include "base/text.h"
#include "broker/cluster/cluster.h"
#include "broker/pool/pool.h"
#include "proto/sandbox_store_file.h"

/* Records name the local worker's sandbox store without its id, so the claim is checked against our
 * own folder. Under --scratch the sandbox store is elsewhere, and only the broker's own user may
 * claim it. */
static bool local_sandbox_store_is_ours(const struct call *call, const char *claimed_id)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *path =
        sandbox_store_file_path(call->broker->settings.state_path, SANDBOX_STORE_LOCAL_NAME, arena);
    char id[IDENTIFIER_SIZE];
    int status = sandbox_store_file_read(path, id);

    if (status == -ENOENT)
        return text_is_empty(call->principal->token_id);
    return status == 0 && text_equal(id, claimed_id);
}

struct string_list takeover_list_sandbox_stores(const struct call *call, struct arena *arena)
{
    const PbShelf *sandbox_store = ((const PbRegisterRequest *)call->request)->shelf;
    struct string_list ids = {0};

    for (size_t i = 0;
         sandbox_store != NULL && i < MIN(sandbox_store->n_vacant_ids, SANDBOX_STORES_MAX + 1);
         i++) {
        const char *id = sandbox_store->vacant_ids[i];

        if (strlen(id) >= IDENTIFIER_SIZE || text_equal(id, SANDBOX_STORE_EMBEDDED))
            continue;
        if (text_equal(id, sandbox_store->vacant_local_id) && local_sandbox_store_is_ours(call, id))
            id = cluster_embedded_sandbox_store(call->broker->cluster);
        string_list_add(&ids, arena, "%s", id);
    }
    return ids;
}

static bool worker_can_take_over(const struct worker *worker, const PbSandboxRecord *record)
{
    return worker_is_ready(worker) && text_equal(worker->group->environment, record->environment) &&
           string_list_has(&worker->vacant_sandbox_stores, record->sandbox_store_id);
}

void takeover_try(struct sandbox_record *held)
{
    const struct pool *pool = held->broker->pool;
    const struct worker *best = NULL;

    if (held->runner != NULL || pool_find_sandbox_store(pool, held->record) != NULL)
        return;
    for (const struct worker *worker = pool_first_worker(pool); worker != NULL;
         worker = TAILQ_NEXT(worker, link))
        if (worker_can_take_over(worker, held->record) &&
            (best == NULL || worker->running_sandboxes < best->running_sandboxes))
            best = worker;
    if (best == NULL)
        return;

    held->record->sandbox_store_id = arena_string(held->arena, best->sandbox_store_id);
    sandbox_record_save(held, NULL, NULL);
}
