/* archiver.h: Runs one ArchiveOrder in a process of its own. */
#pragma once

#include <event2/event.h>

#include "proto/schema.h"

struct archiver;

/* `changed` is activated when there is a report. A failure to start is reported in that way too. */
struct archiver *archiver_new(struct event_base *loop, const PbArchiveOrder *order,
                              struct event *changed);

/* Kills it if it is still at work. Accepts NULL. */
void archiver_free(struct archiver *archiver);

/* NULL while it is at work. */
const PbArchiveReport *archiver_report(const struct archiver *archiver);
