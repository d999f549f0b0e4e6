/* entry.h: The entry process is the process in a sandbox that becomes the job's program. */
#pragma once
#include "workers/launcher/sandbox/sandbox.h"

/* Finishes the sandbox, confines itself, reports READY and waits for the job. */
_Noreturn void entry_main(const struct sandbox *sandbox, int executor_fd);
