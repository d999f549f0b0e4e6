/* toolchain.h: Finds a language's programs on the worker's host. */
#pragma once
#include "base/string_list.h"

#define SANDBOX_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Returns a program that a job can run, or NULL. It looks in those folders, then on a job's usual
 * PATH, and then where the makers' installers put toolchains under /usr. */
char *toolchain_locate(const char *program, const struct string_list *first_folders,
                       struct arena *arena);

/* Returns the folder of a toolchain that has the program in its "bin", but that a job sees only if
 * it is named as a runtime. Returns NULL if there is none. */
char *toolchain_find_hidden(const char *program, struct arena *arena);
