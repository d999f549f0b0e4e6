/* imports.h: Finds the imports that a Python program carries out before it does anything else. An
 * interpreter that has already done them is in the state that the program would reach by itself. */
#pragma once
#include "base/string_list.h"
#include "proto/message.h"

#define IMPORTS_MAX 16

/* Returns the imports in order, each once, as NAME for "import NAME" and as NAME:CHILD for "from
 * NAME import CHILD". The standard library's small modules are left out. The list ends before the
 * first import of a name in `own_names`, which stands for the job's own code. */
struct string_list imports_find(Bytes code, const struct string_list *own_names,
                                struct arena *arena);
