/* landlock.h: Restricts the file system with Landlock, as a second barrier behind the read-only
 * mounts. */
#pragma once

#include "proto/schema.h"
#include "workers/launcher/cgroup/cgroup_tree.h"

/* Gives the kernel's Landlock ABI, or 0 if it has none that we can use. ABI 1 counts as none,
 * because it forbids every rename between folders. */
int landlock_detect(int *ret_abi);

/* Call these after the last mount, with no_new_privs set. Both do nothing for ABI 0. The second is
 * applied after the first, and leaves only the home writable. If `cgroups` is not NULL, those stay
 * writable for the executors of a held sandbox. No path in the sandbox leads to them. */
int landlock_apply(int abi, const PbLayout *layout, const struct cgroup_tree *cgroups);
int landlock_apply_for_inline(int abi);

/* Adds a Landlock layer that allows new files only in the temporary folders. Files can still be
 * removed. */
int landlock_forbid_creating(int abi);
