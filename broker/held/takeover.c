#include "broker/held/takeover.h"

#include <sys/param.h>

#include "base/text.h"
#include "broker/held/moves.h"
#include "broker/pool/pool.h"
#include "proto/model/job.h"
#include "proto/model/sandbox_store_file.h"

/* Records do not name the embedded worker's sandbox store by its id, so a worker's claim to it is
 * checked against the broker's own state folder. With --scratch that store is somewhere else, and
 * only a worker of the broker's own user may claim it. */
static bool embedded_store_is_claimable(const struct core *core, const char *claimed_id,
                                        const char *token_id)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *path =
        sandbox_store_file_path(core->settings.state_path, SANDBOX_STORE_LOCAL_NAME, arena);
    char id[IDENTIFIER_SIZE];
    int status = sandbox_store_file_read(path, id);

    if (status == -ENOENT)
        return text_is_empty(token_id);
    return status == 0 && text_equal(id, claimed_id);
}

struct string_list takeover_list_vacant(const struct core *core, const PbShelf *report,
                                        const char *token_id, struct arena *arena)
{
    struct string_list ids = {0};

    for (size_t i = 0; i < MIN(report->n_vacant_ids, SANDBOX_STORES_MAX + 1); i++) {
        const char *id = report->vacant_ids[i];

        if (strlen(id) >= IDENTIFIER_SIZE || sandbox_store_is_reserved(id))
            continue;
        if (text_equal(id, report->vacant_local_id) &&
            embedded_store_is_claimable(core, id, token_id))
            id = core->coordinator.embedded_store_id;
        string_list_add(&ids, arena, "%s", id);
    }
    return ids;
}

bool sandbox_store_is_reserved(const char *id)
{
    return text_equal(id, SANDBOX_STORE_EMBEDDED) || text_equal(id, SANDBOX_STORE_REGISTRY);
}

static bool worker_can_take_over(const struct worker *worker, const PbSandboxRecord *record)
{
    if (!worker_is_ready(worker) || !text_equal(worker->group->environment, record->environment))
        return false;
    if (!text_equal(record->sandbox_store_id, SANDBOX_STORE_REGISTRY))
        return string_list_has(&worker->vacant_sandbox_stores, record->sandbox_store_id);

    bool needs_gvisor = job_asks_for_gvisor(record->settings) ||
                        (record->snapshot != NULL && record->snapshot->needs_gvisor);
    return worker_has_room(worker, record->memory_mib) && (worker->has_gvisor || !needs_gvisor);
}

void takeover_try(struct sandbox *sandbox)
{
    const struct worker *best = NULL;
    const struct worker *worker;

    move_abandon_if_stalled(sandbox);
    if (sandbox->worker != NULL || sandbox_home_worker(sandbox) != NULL)
        return;
    TAILQ_FOREACH (worker, &sandbox->table->scheduler->pool.workers, link)
        if (worker_can_take_over(worker, sandbox->record) &&
            (best == NULL || worker->running_sandboxes < best->running_sandboxes))
            best = worker;
    if (best == NULL)
        return;

    sandbox->record->sandbox_store_id = arena_string(sandbox->arena, best->sandbox_store_id);
    sandbox_save(sandbox, NULL, NULL);
}
