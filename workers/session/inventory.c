#include "workers/session/inventory.h"

#include <sys/param.h>

#include "authz/host/images.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/model/image.h"

#define LOOK_INTERVAL_MS 500

struct inventory {
    struct record_file record_file;
    struct arena *arena;
    struct string_list references;
    struct event *timer;
    void (*on_changed)(void *context);
    void *context;
};

/* Reads the list of images, and returns whether it has changed. If the file is damaged, the list is
 * empty, and jobs that need an image are told why. */
static bool inventory_take(struct inventory *inventory)
{
    AUTO_ARENA struct arena *earlier_arena = TAKE(inventory->arena, arena_new());
    struct string_list earlier = TAKE(inventory->references, (struct string_list){0});
    struct arena *arena = inventory->arena;
    struct error error;

    record_file_refresh(&inventory->record_file, &error);
    for (size_t i = 0; i < MIN(inventory->record_file.count, IMAGES_MAX); i++)
        string_list_add(&inventory->references, arena, "%s",
                        image_reference(inventory->record_file.records[i], arena));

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

    inventory->record_file = (struct record_file){&images_type, state_path};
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
    record_file_done(&inventory->record_file);
    arena_free(inventory->arena);
    free(inventory);
}

struct string_list inventory_list(const struct inventory *inventory)
{
    return inventory->references;
}
