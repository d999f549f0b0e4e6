/* exec_request.h: Holds what a task in a held sandbox needs beyond any other task, and orders the
 * checkpoint or restore that comes before its program or replaces it. */
#pragma once

#include <sys/queue.h>

#include "proto/error.h"
#include "workers/held/held_instance.h"
#include "workers/profile/resolved_profile.h"

struct exec_request {
    TAILQ_ENTRY(exec_request) link;
    struct task *task;
    struct held_sandbox *sandbox;

    PbPlacement *placement;
    struct held_instance_parameters parameters;
    bool is_best_effort;
    uint32_t wanted_checkpoint; /* For Restore and Fork. */
    uint32_t wanted_kept;       /* For Checkpoint; 0 if the caller did not say. */

    bool needs_archive;
    bool has_waited_for_instance;
    uint32_t checkpoint; /* The one that was taken first. */
};

/* It lives in the task's arena. */
int exec_request_new(struct task *task, const PbAssignment *assignment, const PbJob *job,
                     const struct resolved_profile *resolved, struct exec_request **ret_request,
                     struct error *error);

/* Whether it is a Checkpoint, a Restore or a Fork, which need no process in the sandbox. */
bool exec_request_is_archival(const struct exec_request *request);

PbArchiveOrder *exec_request_order_archive(const struct exec_request *request,
                                           const char *sandbox_store_path, struct arena *arena);

/* Takes what the archiver did. An archival exec request then has its response on its standard
 * output. */
int exec_request_adopt_archive(struct exec_request *request, const PbArchiveReport *report,
                               struct error *error);

/* Whether the text is fit to be a folder's name. */
bool sandbox_id_is_valid(const char *id);
