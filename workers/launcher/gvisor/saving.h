/* saving.h: Saves and restores the processes of a held gVisor sandbox. The images that it makes are
 * described in disk/memory_image.h.
 *
 * The processes stay frozen from before an image is saved until after it has stopped being the one
 * that the next start would restore. So whenever a crash comes, no image meets changed files. */
#pragma once
#include "workers/launcher/disk/disk_watch.h"
#include "workers/launcher/gvisor/supervisor.h"

/* Starts the kernel, with the processes that it had when it was stopped, if that can be done.
 * Otherwise it starts a new one, and gives the reason in `report` if processes were lost. That
 * reason also stays on the disk, for the caller to remove once a job has been told. */
int saving_start(struct supervisor *supervisor, int folder_fd, struct report *report);

/* Stages an image, or the reason why there is none, or nothing if there is no process to keep.
 * Afterwards the processes are frozen. Returns whether the kernel has to be restored. */
bool saving_stage(struct supervisor *supervisor, const struct disk_watch *disk);

/* Saves the processes for the next start, if they fit in the disk limit. */
void saving_stop(struct supervisor *supervisor, struct disk_watch *disk);

/* Notes for the next start that the processes are gone. */
void saving_note_loss(int folder_fd, const struct failure *failure);
