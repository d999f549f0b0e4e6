/* archiver.h: Carries out one ArchiveOrder in a process of its own. These two functions implement
 * `archive` and `archiving_free` of the isolation interface. */
#pragma once
#include "workers/isolation/isolation.h"

struct archiving *archiver_new(struct event_base *loop, const PbArchiveOrder *order,
                               struct event *changed);
void archiver_free(struct archiving *archiving);
