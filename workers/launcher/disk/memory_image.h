/* memory_image.h: Keeps the saved memory and processes of a held sandbox. A *memory image* is a
 * folder of files that never change, so copies share them through hard links. In a sandbox's
 * folder:
 *
 *     saving                       the image that a running sandbox is writing or reading
 *     checkpoints/stopped.memory   the image that its next start restores
 *     checkpoints/N.memory         the image of checkpoint N
 *
 * An image fits only the files that it was saved with, so remove it before they change.
 *
 * If there were processes that could not be saved, the image has only the file "lost", with the
 * reason. A running sandbox that has processes keeps an empty such file for its next start, because
 * nothing can be written once its worker or its host has died. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "workers/launcher/protocol/protocol.h"

#define MEMORY_SUFFIX ".memory"
#define MEMORY_SAVING_PATH "saving"
#define MEMORY_STOPPED_PATH HELD_CHECKPOINTS_NAME "/stopped" MEMORY_SUFFIX
/* This file is written last, and says what the image needs in order to be restored. */
#define MEMORY_VERSION_NAME "version"

/* A supervisor holds this lock for as long as it runs, and it may still be saving when its worker
 * has been killed. So take it before changing a stopped sandbox, and before the folder's own lock.
 * The descriptor is -1 if the sandbox has never run under gVisor. */
int memory_image_lock(int folder_fd, int *ret_fd);

/* Whether the folder has an image, or the reason why one is missing. */
bool memory_image_exists(int folder_fd, const char *path);

/* Returns that reason, or NULL if there is none. */
const char *memory_image_read_loss(int folder_fd, const char *path, struct arena *arena);

/* These make the empty file of a running sandbox, and say whether it is there. The last removes
 * the file, with or without a reason. None of them waits for the disk. */
void memory_image_expect_loss(int folder_fd);
bool memory_image_expects_loss(int folder_fd);
void memory_image_forget_loss(int folder_fd);

int64_t memory_image_bytes(int folder_fd, const char *path);

/* These replace the image at `path` durably. After a crash it is the old one or the new one. After
 * a failure it is absent. */
int memory_image_copy(int from_folder_fd, const char *from_path, int folder_fd, const char *path);
int memory_image_write_loss(int folder_fd, const char *path, const char *reason);
int memory_image_remove(int folder_fd, const char *path);

/* These fill and empty the folder "saving", which must stay in place because it is mounted. */
int memory_image_stage(int folder_fd, const char *from_path);
int memory_image_stage_loss(int folder_fd, const char *reason);
void memory_image_unstage(int folder_fd);
