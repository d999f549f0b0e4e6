#include "workers/inventory.h"

#include <sys/param.h>

#include "authz/host/images.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/image.h"

#define LOOK_INTERVAL_MS 500

struct inventory {
    struct ledger ledger;
    struct arena *arena;
    struct words references;
    struct event *timer;
    void (*on_changed)(void *context);
    void *context;
};

/* Returns whether they have changed. A damaged store lists none, and its jobs are told why. */
static bool inventory_take(struct inventory *inventory)
{
    AUTO_ARENA struct arena *earlier_arena = TAKE(inventory->arena, arena_new());
    struct words earlier = TAKE(inventory->references, (struct words){0});
    struct arena *arena = inventory->arena;
    struct error error;

    ledger_refresh(&inventory->ledger, &error);
    for (size_t i = 0; i < MIN(inventory->ledger.count, IMAGES_MAX); i++)
        words_add(&inventory->references, arena, "%s",
                  image_reference(inventory->ledger.records[i], arena));

    bool is_same = earlier.count == inventory->references.count;
    for (size_t i = 0; is_same && i < earlier.count; i++)
        is_same = text_equal(earlier.items[i], inventory->references.items[i]);
    timer_start(inventory->timer, LOOK_INTERVAL_MS);
    return !is_same;
}

static void on_timer(int fd, short what, void *context)
{
    struct inventory *inventory = context;

    if (inventory_take(inventory))
        inventory->on_changed(inventory->context);
}

struct inventory *inventory_new(struct event_base *loop, const char *state_path,
                                void (*on_changed)(void *context), void *context)
{
    struct inventory *inventory = memory_new(sizeof(*inventory));

    inventory->ledger = (struct ledger){&images_type, state_path};
    inventory->timer = timer_new(loop, on_timer, inventory);
    inventory->on_changed = on_changed;
    inventory->context = context;
    inventory_take(inventory);
    return inventory;
}

void inventory_free(struct inventory *inventory)
{
    if (inventory == NULL)
        return;
    loop_forget(&inventory->timer);
    ledger_done(&inventory->ledger);
    arena_free(inventory->arena);
    free(inventory);
}

struct words inventory_list(const struct inventory *inventory)
{
    return inventory->references;
}
