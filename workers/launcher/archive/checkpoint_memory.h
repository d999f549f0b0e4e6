/* checkpoint_memory.h: Keeps the memory images of a sandbox's checkpoints, which
 * disk/memory_image.h describes. In these functions, `folder_fd` is the sandbox's folder. */
#pragma once
#include "workers/launcher/archive/checkpoint_store.h"
#include "workers/launcher/archive/write_budget.h"

char *checkpoint_memory_path(uint32_t number, struct arena *arena);

/* Gives the next checkpoint the sandbox's image, or none. Call it before the files are saved, so
 * that the checkpoint never exists without its image. */
int checkpoint_memory_save(const struct checkpoint_store *store, const PbArchiveOrder *order,
                           bool is_running, struct write_budget *budget);

/* Removes the images whose checkpoints have gone. */
void checkpoint_memory_prune(const struct checkpoint_store *store, int folder_fd);
