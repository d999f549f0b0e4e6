/* packaged.h: Tells whether a file in /etc is exactly as its package installed it.
 *
 * Debian keeps an MD5 digest of every such file: dpkg for those that packages ship, and ucf for
 * those that their install scripts write. MD5 is enough, because the question is only whether an
 * administrator has edited the file. */
#pragma once
#include "base/index.h"
#include "proto/message.h"

#define DPKG_STATUS_PATH "/var/lib/dpkg/status"
#define UCF_DIGESTS_PATH "/var/lib/ucf/hashfile"

/* Fills an empty index with the digest of each path. It stays empty on a host without dpkg. The
 * strings are in the arena, and the caller clears the index. */
void packaged_load(struct index *digests, struct arena *arena);

/* Whether that content is what a package installed at the path. */
bool packaged_matches(const struct index *digests, const char *path, Bytes content);
