/* visit.h: what a task in a held sandbox needs besides what any task has, and the work on the
 * sandbox's files that comes before its program or in place of one. */
#pragma once

#include <sys/queue.h>

#include "proto/error.h"
#include "workers/held/keep.h"
#include "workers/profile/outfit.h"

struct visit {
    TAILQ_ENTRY(visit) link;
    struct task *task;
    struct berth *berth;

    PbPlacement *placement;
    struct keep_terms terms;
    bool is_best_effort;
    uint32_t wanted_checkpoint; /* For Restore and Fork. */
    uint32_t wanted_kept;       /* For Checkpoint; 0 if the caller did not say. */

    bool needs_archive;
    bool has_waited_for_keep;
    uint32_t checkpoint; /* The one that was taken first. */
};

/* It lives in the task's arena. */
int visit_new(struct task *task, const PbAssignment *assignment, const PbJob *job,
              const struct outfit *outfit, struct visit **ret_visit, struct error *error);

/* Whether it is a Checkpoint, a Restore or a Fork, which need no process in the sandbox. */
bool visit_is_archival(const struct visit *visit);

PbArchiveOrder *visit_order_archive(const struct visit *visit, const char *shelf_path,
                                    struct arena *arena);

/* Takes what the archiver did. An archival visit then has its response on its standard output. */
int visit_adopt_archive(struct visit *visit, const PbArchiveReport *report, struct error *error);

/* Whether the text is fit to be a folder's name. */
bool sandbox_id_is_valid(const char *id);
