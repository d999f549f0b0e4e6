/* vault.h: one sandbox's checkpoints on the disk.
 *
 *     checkpoints/N       a packed Snapshot. A checkpoint exists from when this is renamed into
 * place. checkpoints/N.d/M   the contents that were new in it. They never change.
 *
 * A checkpoint shares a content only with the one before it, and only at the same path. So when the
 * oldest goes, what the next does not share is used by none.
 */
#pragma once

#include <sys/stat.h>

#include "proto/schema.h"

#define SNAPSHOT_VERSION 1
#define VAULT_NAME_SIZE 32
/* How overlayfs marks a folder that hides the image's own. A removed file is a device with the
 * number 0. */
#define OPAQUE_ATTRIBUTE "user.overlay.opaque"

struct vault {
    int fd;
    int home_fd;
    struct stat home;
    bool has_owners; /* As in Snapshot, for those that are taken. */
    uint32_t oldest; /* Both are 0 if there is no checkpoint. */
    uint32_t latest;
};

/* In a sandbox's folder, which the caller has locked. Call vault_done even if it fails. */
int vault_open(struct vault *vault, int folder_fd);
void vault_done(struct vault *vault);

int vault_load(const struct vault *vault, uint32_t number, struct arena *arena,
               PbSnapshot **ret_snapshot);

/* Makes it the latest checkpoint. Its contents must be on the disk already. */
int vault_add(struct vault *vault, const PbSnapshot *snapshot);

/* Drops the oldest, until only that many are left. */
void vault_prune(struct vault *vault, uint32_t kept);

/* Relative to the vault. Returns `name`. */
char *vault_content_name(const PbSnapshotEntry *entry, char name[VAULT_NAME_SIZE]);

/* The entry with that path, or NULL. `cursor` starts at 0, and paths must come in a snapshot's
 * order. */
const PbSnapshotEntry *snapshot_find(const PbSnapshot *snapshot, Bytes path, size_t *cursor);
