/* unlinked.h: Measures the deleted files that a sandbox's processes still have open or mapped. They
 * take disk space, but no walk of the sandbox's folders finds them. */
#pragma once
#include <sys/types.h>

#include "workers/launcher/disk/usage.h"

/* Counts the deleted files on that device, or in an image's layer. `proc_fd` is the sandbox's own
 * /proc. Files that belong to our own user can be left out. */
struct disk_amount unlinked_measure(int proc_fd, dev_t device, bool skips_own_files);
