/* checkpoint_store.h: Keeps one sandbox's checkpoints on the disk.
 *
 *     checkpoints/N       a packed Snapshot; the checkpoint exists once this has its name
 *     checkpoints/N.d/M   the contents that were new in it, which never change
 *
 * A checkpoint shares a content only with the one before it, and only at the same path. So when the
 * oldest goes, what the next does not share is used by none. */
#pragma once

#include <sys/stat.h>

#include "proto/message.h"
#include "proto/schema.h"

#define SNAPSHOT_VERSION 1
#define CHECKPOINT_STORE_NAME_SIZE 32
/* Overlayfs uses this attribute to mark a folder that hides the image's own. It marks a removed
 * file with a device whose number is 0. */
#define OPAQUE_ATTRIBUTE "user.overlay.opaque"

struct checkpoint_store {
    int fd;
    int home_fd;
    struct stat home;
    bool has_owners; /* Whether new checkpoints record the owners of files. */
    uint32_t oldest; /* Both are 0 if there is no checkpoint. */
    uint32_t latest;
};

/* Opens the store in a sandbox's folder, which the caller has locked. Call checkpoint_store_done
 * even if this fails. */
int checkpoint_store_open(struct checkpoint_store *store, int folder_fd);
void checkpoint_store_done(struct checkpoint_store *store);

int checkpoint_store_load(const struct checkpoint_store *store, uint32_t number,
                          struct arena *arena, PbSnapshot **ret_snapshot);

/* Makes the snapshot the latest checkpoint. Its contents must be on the disk already. */
int checkpoint_store_add(struct checkpoint_store *store, const PbSnapshot *snapshot);

/* Removes the oldest checkpoints until only that many are left. */
void checkpoint_store_prune(struct checkpoint_store *store, uint32_t kept);

/* Writes the path of an entry's content, relative to the store, into `name`, and returns that. */
char *checkpoint_store_content_name(const PbSnapshotEntry *entry,
                                    char name[CHECKPOINT_STORE_NAME_SIZE]);

/* Returns the entry with that path, or NULL. Start `cursor` at 0, and ask for paths in the
 * snapshot's own order. */
const PbSnapshotEntry *snapshot_find(const PbSnapshot *snapshot, Bytes path, size_t *cursor);
