/* write_budget.h: Bounds how much one checkpoint or one restore may write. The bounds are the
 * limit and the share, which disk/quota.h defines. */
#pragma once
#include "workers/isolation/view.h"
#include "workers/launcher/disk/usage.h"

enum write_budget_kind {
    BUDGET_CHECKPOINT,
    /* The caller has just had older checkpoints removed, to free space. */
    BUDGET_PRUNED_CHECKPOINT,
    BUDGET_SOLE_CHECKPOINT, /* It replaces all the earlier checkpoints. */
    /* No job may run without it, so only the owner's share bounds it. */
    BUDGET_REQUIRED_CHECKPOINT,
    /* It comes before a deletion, which a full sandbox must still be able to make. */
    BUDGET_BEFORE_DELETION,
    /* Only the owner's share bounds it, so that a checkpoint can always be restored. */
    BUDGET_RESTORE,
};

/* The caller fills the first three members, and zeroes the rest. */
struct write_budget {
    enum write_budget_kind kind;
    int folder_fd;
    struct disk_parameters parameters;

    enum {
        ROOM_UNKNOWN,
        ROOM_ESTIMATED,
        ROOM_MEASURED
    } certainty;
    struct disk_amount room;
    struct disk_amount taken; /* How much has been written since the room was worked out. */
};

/* Takes room for one more file of that size, or returns -EDQUOT. Measuring a sandbox is slow, so
 * that is skipped while the total is far less than the room at the last measurement. */
int write_budget_take(struct write_budget *budget, int64_t bytes);

/* Updates the sandbox's recorded size, which its owner's other sandboxes read. */
void write_budget_record(const struct write_budget *budget);
