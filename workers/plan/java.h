/* java.h: Finds the names that a Java source file must be compiled and run under. */
#pragma once
#include "proto/message.h"

struct java_names {
    const char
        *public_type;       /* The compiler wants the file named after it. NULL if there is none. */
    const char *main_class; /* With its package. */
};

/* If several classes have a `main`, one named Main is preferred, then the public one, and then the
 * first. The names are in the arena. */
struct java_names java_names_find(Bytes source, struct arena *arena);
