#include "workers/held/held_orders.h"

#include <stdio.h>

#include "base/path.h"
#include "workers/held/held_sandbox.h"

void held_sandbox_stop(struct sandbox_store *store, const char *id)
{
    struct held_sandbox *sandbox = store != NULL ? index_find(&store->by_id, id) : NULL;

    if (sandbox != NULL)
        held_sandbox_save_processes(sandbox);
}

void held_sandbox_kill(struct sandbox_store *store, const char *id)
{
    if (store == NULL || !sandbox_id_is_valid(id))
        return;

    struct held_sandbox *sandbox = held_sandbox_obtain(store, id);
    if (sandbox->drop == DROP_NONE)
        sandbox->drop = DROP_WANTED;
    held_sandbox_end_processes(sandbox);
    held_sandbox_wake(sandbox);
}

void held_sandbox_pause(struct sandbox_store *store, const char *id)
{
    struct held_sandbox *sandbox = store != NULL ? index_find(&store->by_id, id) : NULL;

    if (sandbox != NULL && sandbox->held != NULL &&
        sandbox->held->instance->state == INSTANCE_RUNNING &&
        store->backend->suspend(sandbox->held->instance, sandbox->folder) < 0)
        held_sandbox_end_processes(sandbox);
}

void held_sandbox_remove(struct sandbox_store *store, const char *id)
{
    if (store == NULL || !sandbox_id_is_valid(id))
        return;

    struct held_sandbox *sandbox = held_sandbox_obtain(store, id);
    sandbox->is_released = true;
    held_sandbox_end_processes(sandbox);
    held_sandbox_wake(sandbox);
}

/* The folder gets another id at once, so that nothing can mistake a part of it for the sandbox. */
const char *held_sandbox_discard(struct sandbox_store *store, const char *id, struct arena *arena)
{
    char *unused_id = arena_string(arena, SANDBOX_DISCARDED_PREFIX "0123456789abcdef");
    size_t start = strlen(SANDBOX_DISCARDED_PREFIX);

    identifier_random(unused_id + start, strlen(unused_id + start) + 1);
    if (store != NULL && sandbox_id_is_valid(id) && !held_sandbox_is_busy(store, id) &&
        rename(path_join(store->path, id, arena), path_join(store->path, unused_id, arena)) == 0)
        held_sandbox_remove(store, unused_id);
    return unused_id;
}

bool held_sandbox_is_busy(const struct sandbox_store *store, const char *id)
{
    return index_find(&store->by_id, id) != NULL;
}

void held_sandboxes_save_all(struct sandbox_store *store)
{
    for (struct held_sandbox *sandbox = store != NULL ? TAILQ_FIRST(&store->sandboxes) : NULL;
         sandbox != NULL; sandbox = TAILQ_NEXT(sandbox, link))
        if (sandbox->held != NULL && sandbox->held->isolation->features.keeps_processes)
            store->backend->save(sandbox->held->instance);
}

void held_sandboxes_stop_all(struct sandbox_store *store)
{
    for (struct held_sandbox *sandbox = store != NULL ? TAILQ_FIRST(&store->sandboxes) : NULL;
         sandbox != NULL; sandbox = TAILQ_NEXT(sandbox, link))
        held_sandbox_save_processes(sandbox);
}
