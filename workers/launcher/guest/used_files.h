/* used_files.h: Finds the files on which a saved sandbox's processes depend. A memory image holds
 * no file of the host, so those files must still be there, unchanged, when it is restored. */
#pragma once
#include "base/string_list.h"

/* A job's output is a deleted pipe of this name, which is in gVisor's own memory. */
#define OUTPUT_PIPE_NAME "output"

/* Returns each path that a process has mapped, and each that it still uses although it has been
 * deleted. The latter end in " (deleted)". */
struct string_list used_files_list(int proc_fd, struct arena *arena);
