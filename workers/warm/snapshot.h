/* snapshot.h: Holds the file that a warm run gets, as library/format.h describes it. Each snapshot
 * has a file of its own, so no two owners share even the library. The worker never reads one. */
#pragma once
#include "base/arena.h"
#include "proto/schema.h"
#include "workers/warm/library/format.h"

struct warm_snapshot {
    unsigned references;
    int fd;
    uint64_t size_bytes;
    const char *library_variable;
    char *order;      /* The value of WARM_VARIABLE_ORDER. It is empty once the file is for jobs. */
    bool is_unusable; /* A run could not restore it, for a reason other than its own files. */
    unsigned declines; /* This many runs in a row have started cold because of their own files. */
    int64_t cpu_us;    /* The processor time that the run which took it used. */
};

/* Makes the sealed file for a run that takes a snapshot. */
int warm_snapshot_new_capturing(const char *order, struct warm_snapshot **ret_snapshot);

/* Makes a file for a trial, to which the caller appends what a capturing run has written. */
int warm_snapshot_new(struct warm_snapshot **ret_snapshot);
int warm_snapshot_append(struct warm_snapshot *snapshot, const void *bytes, size_t size);
int warm_snapshot_seal(struct warm_snapshot *snapshot);

/* From now on, the runs that restore it go on to their programs. */
void warm_snapshot_end_trial(struct warm_snapshot *snapshot);

/* The last release frees the snapshot. Both accept NULL. */
struct warm_snapshot *warm_snapshot_hold(struct warm_snapshot *snapshot);
void warm_snapshot_release(struct warm_snapshot *snapshot);

/* Returns a copy of the plan whose program loads the file's library. */
PbPlan *warm_snapshot_amend(const struct warm_snapshot *snapshot, const PbPlan *plan,
                            struct arena *arena);

/* Takes what a run wrote to WARM_NOTE_FD, and returns whether the run was warm. */
bool warm_snapshot_note(struct warm_snapshot *snapshot, enum warm_note note);
