/* bundle.h: Describes a sandbox to runsc, as an OCI runtime configuration. */
#pragma once
#include "base/arena.h"
#include "proto/schema.h"
#include "workers/launcher/protocol/protocol.h"

/* runsc finds the sandbox's files here, in its own root. */
#define BUNDLE_VIEW_PATH "/view"

struct bundle_mount {
    const char *path;
    bool is_in_memory; /* gVisor holds its files, so they are part of a memory image. */
    const char *options;
};

struct bundle {
    struct bundle_mount *mounts;
    size_t mount_count;
    /* Someone else may change the files of a mount, so gVisor must not cache what it knows. */
    bool has_shared_files;
    bool allows_setuid;
    const char *text;
};

/* Call this where the sandbox's files are the root. `hold` is NULL unless the sandbox is held. */
struct bundle bundle_make(const PbLayout *layout, const struct order *hold, struct arena *arena);

bool bundle_keeps_in_memory(const struct bundle *bundle, const char *path);
