/* symbols.h: Helps a preloaded library to replace functions of the C library. */
#pragma once

#define EXPORTED __attribute__((visibility("default")))

/* Before release 2.34 of the C library, a program has this function only if it uses libdl. */
#pragma weak dlsym
