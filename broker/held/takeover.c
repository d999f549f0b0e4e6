#include "broker/held/takeover.h"

#include <sys/param.h>

#include "base/text.h"
#include "broker/cluster/cluster.h"
#include "broker/pool/pool.h"
#include "proto/shelf_file.h"

/* Records name the local worker's shelf without its id, so the claim is checked against our own
 * folder. Under --scratch the shelf is elsewhere, and only the broker's own user may claim it. */
static bool local_shelf_is_ours(const struct call *call, const char *claimed_id)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *path = shelf_file_path(call->broker->settings.state_path, SHELF_LOCAL_NAME, arena);
    char id[IDENTIFIER_SIZE];
    int status = shelf_file_read(path, id);

    if (status == -ENOENT)
        return text_is_empty(call->principal->token_id);
    return status == 0 && text_equal(id, claimed_id);
}

struct words takeover_list_shelves(const struct call *call, struct arena *arena)
{
    const PbShelf *shelf = ((const PbRegisterRequest *)call->request)->shelf;
    struct words ids = {0};

    for (size_t i = 0; shelf != NULL && i < MIN(shelf->n_vacant_ids, SHELVES_MAX + 1); i++) {
        const char *id = shelf->vacant_ids[i];

        if (strlen(id) >= IDENTIFIER_SIZE || text_equal(id, SHELF_EMBEDDED))
            continue;
        if (text_equal(id, shelf->vacant_local_id) && local_shelf_is_ours(call, id))
            id = cluster_embedded_shelf(call->broker->cluster);
        words_add(&ids, arena, "%s", id);
    }
    return ids;
}

static bool worker_can_take_over(const struct worker *worker, const PbTenancy *record)
{
    return worker_is_ready(worker) && text_equal(worker->crew->environment, record->environment) &&
           words_have(&worker->vacant_shelves, record->shelf_id);
}

void takeover_try(struct tenancy *tenancy)
{
    const struct pool *pool = tenancy->broker->pool;
    const struct worker *best = NULL;

    if (tenancy->runner != NULL || pool_find_shelf(pool, tenancy->record) != NULL)
        return;
    for (const struct worker *worker = pool_first_worker(pool); worker != NULL;
         worker = TAILQ_NEXT(worker, link))
        if (worker_can_take_over(worker, tenancy->record) &&
            (best == NULL || worker->running_sandboxes < best->running_sandboxes))
            best = worker;
    if (best == NULL)
        return;

    tenancy->record->shelf_id = arena_string(tenancy->arena, best->shelf_id);
    tenancy_save(tenancy, NULL, NULL);
}
