#include "workers/launcher/archive/checkpoint_memory.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/launcher/disk/memory_image.h"

/* This empty file is beside the image of a checkpoint that was taken for a fork. */
#define FORK_SUFFIX ".for-fork"

char *checkpoint_memory_path(uint32_t number, struct arena *arena)
{
    return arena_format(arena, HELD_CHECKPOINTS_NAME "/%u" MEMORY_SUFFIX, number);
}

/* Returns the numbers of the checkpoints that have an entry with that suffix. */
static size_t numbers_list(const struct checkpoint_store *store, const char *suffix,
                           uint32_t **ret_numbers)
{
    struct string_list names = {0};
    size_t count = 0;
    char *end = NULL;

    folder_list(store->fd, ".", store->arena, SIZE_MAX, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++) {
        uint32_t number = (uint32_t)strtoul(names.items[i], &end, 10);

        if (text_equal(end, suffix))
            ARENA_APPEND(store->arena, *ret_numbers, count, number);
    }
    return count;
}

static char *mark_name(uint32_t number, struct arena *arena)
{
    return arena_format(arena, "%u" FORK_SUFFIX, number);
}

/* Nobody asked for the checkpoints that forks take, and their images would soon fill the disk. */
static void fork_images_drop(const struct checkpoint_store *store, int folder_fd)
{
    uint32_t *numbers = NULL;

    for (size_t i = numbers_list(store, FORK_SUFFIX, &numbers); i-- > 0;) {
        memory_image_write_loss(folder_fd, checkpoint_memory_path(numbers[i], store->arena),
                                "a fork took that checkpoint, and there has been a later fork");
        unlinkat(store->fd, mark_name(numbers[i], store->arena), 0);
    }
}

void checkpoint_memory_prune(const struct checkpoint_store *store, int folder_fd)
{
    uint32_t *numbers = NULL;

    for (size_t i = numbers_list(store, MEMORY_SUFFIX, &numbers); i-- > 0;)
        if (!checkpoint_store_has(store, numbers[i]))
            memory_image_remove(folder_fd, checkpoint_memory_path(numbers[i], store->arena));
}

/* A stopped sandbox's image is on the disk already, and is only shared. */
int checkpoint_memory_save(const struct checkpoint_store *store, const PbArchiveOrder *order,
                           bool is_running, struct write_budget *budget)
{
    const char *source = is_running ? MEMORY_SAVING_PATH : MEMORY_STOPPED_PATH;
    const char *path = checkpoint_memory_path(store->latest + 1, store->arena);
    const char *mark = mark_name(store->latest + 1, store->arena);
    int fd = budget->folder_fd;

    unlinkat(store->fd, mark, 0);
    if (!order->keeps_processes || !memory_image_exists(fd, source))
        return memory_image_remove(fd, path);
    if (order->restores_new)
        fork_images_drop(store, fd);

    int status = is_running ? write_budget_take(budget, memory_image_bytes(fd, source)) : 0;
    if (status == 0)
        status = memory_image_copy(fd, source, fd, path);
    return status < 0 || !order->restores_new ? status
                                              : file_create(store->fd, mark, S_IRUSR, "", 0);
}
