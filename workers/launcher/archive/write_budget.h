/* write_budget.h: Bounds how much one checkpoint or one restore may write. */
#pragma once
#include "workers/isolation/view.h"
#include "workers/launcher/disk/usage.h"

enum write_budget_kind {
    ALLOWANCE_CHECKPOINT,
    ALLOWANCE_PRUNED_CHECKPOINT,   /* Its caller has just had older ones removed, to free space. */
    ALLOWANCE_SOLE_CHECKPOINT,     /* The earlier checkpoints are removed once it is taken. */
    ALLOWANCE_REQUIRED_CHECKPOINT, /* No job runs without it, so only the share bounds it. */
    ALLOWANCE_BEFORE_DELETION, /* A checkpoint that must not keep a full sandbox from deleting. */
    ALLOWANCE_RESTORE,         /* Only the owner's share bounds it, so a checkpoint always opens. */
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
    struct disk_amount taken; /* Since the room was found. */
};

/* For one more file of that size; -EDQUOT if it does not fit. Measuring a sandbox is slow, so it is
 * not done for a checkpoint that is far smaller than the room at the last measurement. */
int write_budget_take(struct write_budget *budget, int64_t bytes);

/* Brings the sandbox's recorded size up to date, for its owner's other sandboxes to see. */
void write_budget_record(const struct write_budget *budget);
