/* stamp.h: A stamp tells whether some of the host's files have changed, without reading them. */
#pragma once
#include "base/string_list.h"
#include "proto/codec/digest.h"

struct stamp {
    /* This changes when a path is made, removed, replaced or written, and when a folder gains or
     * loses an entry. */
    char digest[DIGEST_TEXT_SIZE];
    int64_t changed_ms; /* When the latest such change was, on the calendar clock. */
};

struct stamp stamp_of_paths(char *const *paths, size_t count);

/* Covers that compiler, the system's packages, and the folders that libraries are added to by
 * hand. */
struct stamp stamp_of_toolchain(const char *program);
