#include "workers/launcher/archive/write_budget.h"

#include <errno.h>
#include <stddef.h>

#include "workers/launcher/disk/quota.h"

/* We may assume that a quarter of the last measured room is still free, because the monitor
 * measures again before that much has been used. */
#define ESTIMATED_PART 4

static struct disk_amount room_find(const struct write_budget *budget,
                                    const struct quota_usage *usage)
{
    const struct disk_parameters *parameters = &budget->parameters;
    struct disk_amount used = quota_total(usage);
    struct disk_amount largest = quota_largest_share(budget->folder_fd, parameters);
    struct disk_amount share = quota_share_room(budget->folder_fd, parameters, used);

    switch (budget->kind) {
    case BUDGET_CHECKPOINT:
    case BUDGET_PRUNED_CHECKPOINT:
        return disk_least(share, quota_limit_room(parameters, used));
    case BUDGET_SOLE_CHECKPOINT:
        return disk_least(share, quota_limit_room(parameters, usage->home));
    case BUDGET_REQUIRED_CHECKPOINT:
        return share;
    case BUDGET_RESTORE:
        return disk_least(largest,
                          disk_sum(usage->home, disk_most(share, (struct disk_amount){0})));
    default:
        return largest;
    }
}

static void room_estimate(struct write_budget *budget)
{
    struct quota_usage usage = {0};

    if ((budget->kind == BUDGET_CHECKPOINT || budget->kind == BUDGET_REQUIRED_CHECKPOINT) &&
        quota_read_record(budget->folder_fd, &budget->parameters, &usage.home))
        budget->room = disk_scale(room_find(budget, &usage), 1, ESTIMATED_PART);
    budget->certainty = ROOM_ESTIMATED;
}

static int room_measure(struct write_budget *budget)
{
    struct quota_usage usage = {0};
    int status = quota_measure(budget->folder_fd, NULL, &usage);
    if (status < 0)
        return status;

    budget->room = room_find(budget, &usage);
    budget->taken = (struct disk_amount){0};
    budget->certainty = ROOM_MEASURED;
    return 0;
}

static bool room_lacks(const struct write_budget *budget, struct disk_amount wanted)
{
    return disk_exceeds(disk_sum(budget->taken, wanted), budget->room);
}

int write_budget_take(struct write_budget *budget, int64_t bytes)
{
    struct disk_amount wanted = {{bytes, 1}};

    if (budget->certainty == ROOM_UNKNOWN)
        room_estimate(budget);
    if (budget->certainty == ROOM_ESTIMATED && room_lacks(budget, wanted)) {
        int status = room_measure(budget);
        if (status < 0)
            return status;
    }
    if (room_lacks(budget, wanted))
        return -EDQUOT;
    budget->taken = disk_sum(budget->taken, wanted);
    return 0;
}

void write_budget_record(const struct write_budget *budget)
{
    struct quota_usage usage = {0};

    if (budget->certainty == ROOM_ESTIMATED &&
        quota_read_record(budget->folder_fd, &budget->parameters, &usage.home))
        usage.checkpoints = budget->taken;
    else if (quota_measure(budget->folder_fd, NULL, &usage) < 0)
        return;
    quota_record(budget->folder_fd, &budget->parameters, quota_total(&usage));
}
