/* exec_request.h: An exec request is one run that waits for its turn in a held sandbox. It also
 * describes the checkpoint or restore that comes before the run, or that replaces it. */
#pragma once
#include "proto/model/operation.h"
#include "workers/held/held_instance.h"

struct exec_request {
    /* The caller fills these. The run's arena must hold the request. */
    struct run *run;
    enum operation operation;
    const void *operation_request; /* Of the type that proto/model/operation.h gives. */
    /* Called if the sandbox is stopped while the run is in it. It must stop the run. */
    void (*on_sandbox_stopped)(void *context);

    const PbPlacement *placement;
    struct held_instance_parameters parameters;
    struct bound_secrets bound_secrets;
    bool needs_archive;
    bool has_new_session;
    char *processes_lost; /* As in Result. It may be NULL. */
    PbEnforced enforced;  /* How its sandbox holds limits. */
    uint32_t checkpoint;  /* The checkpoint that was taken before the run, or 0. */

    /* held_sandbox.c maintains these. */
    TAILQ_ENTRY(exec_request) link;
    struct held_sandbox *sandbox;
    bool is_checking; /* The archiver is only looking for the checkpoint to restore. */
    bool has_found_checkpoint;
    bool has_waited_for_instance;
    bool is_running;
    bool is_cancelled;
};

/* Checks the placement in the run's assignment, and fills the rest of the request. */
int exec_request_init(struct exec_request *request, const struct resolved_profile *resolved,
                      struct error *error);

/* Whether it is about checkpoints, and so needs no process in the sandbox. */
bool exec_request_is_archival(const struct exec_request *request);

PbArchiveOrder *exec_request_order_archive(const struct exec_request *request,
                                           const char *sandbox_store_path, struct arena *arena);

/* Applies the report of that order. An archival request gets its response on standard output. */
int exec_request_adopt_archive(struct exec_request *request, const PbArchiveReport *report,
                               struct error *error);
