#include "workers/launcher/archive/allowance.h"

#include <errno.h>

/* The monitor measures again before a quarter of the room has gone, so this part is still there. */
#define ESTIMATED_PART 4

static struct disk_amount room_find(const struct allowance *allowance,
                                    const struct quota_usage *usage)
{
    const struct disk_parameters *parameters = &allowance->parameters;
    struct disk_amount used = quota_total(usage);
    struct disk_amount largest = quota_largest_share(allowance->folder_fd, parameters);
    struct disk_amount share = quota_share_room(allowance->folder_fd, parameters, used);

    switch (allowance->kind) {
    case ALLOWANCE_CHECKPOINT:
    case ALLOWANCE_PRUNED_CHECKPOINT:
        return disk_least(share, quota_limit_room(parameters, used));
    case ALLOWANCE_SOLE_CHECKPOINT:
        return disk_least(share, quota_limit_room(parameters, usage->home));
    case ALLOWANCE_REQUIRED_CHECKPOINT:
        return share;
    case ALLOWANCE_RESTORE:
        return disk_least(largest,
                          disk_sum(usage->home, disk_most(share, (struct disk_amount){0})));
    default:
        return largest;
    }
}

static void room_estimate(struct allowance *allowance)
{
    struct quota_usage usage = {0};

    if ((allowance->kind == ALLOWANCE_CHECKPOINT ||
         allowance->kind == ALLOWANCE_REQUIRED_CHECKPOINT) &&
        quota_read_record(allowance->folder_fd, &allowance->parameters, &usage.home))
        allowance->room = disk_scale(room_find(allowance, &usage), 1, ESTIMATED_PART);
    allowance->certainty = ROOM_ESTIMATED;
}

static int room_measure(struct allowance *allowance)
{
    struct quota_usage usage = {0};
    int status = quota_measure(allowance->folder_fd, NULL, &usage);
    if (status < 0)
        return status;

    allowance->room = room_find(allowance, &usage);
    allowance->taken = (struct disk_amount){0};
    allowance->certainty = ROOM_MEASURED;
    return 0;
}

static bool room_lacks(const struct allowance *allowance, struct disk_amount wanted)
{
    return disk_exceeds(disk_sum(allowance->taken, wanted), allowance->room);
}

int allowance_take(struct allowance *allowance, int64_t bytes)
{
    struct disk_amount wanted = {{bytes, 1}};

    if (allowance->certainty == ROOM_UNKNOWN)
        room_estimate(allowance);
    if (allowance->certainty == ROOM_ESTIMATED && room_lacks(allowance, wanted)) {
        int status = room_measure(allowance);
        if (status < 0)
            return status;
    }
    if (room_lacks(allowance, wanted))
        return -EDQUOT;
    allowance->taken = disk_sum(allowance->taken, wanted);
    return 0;
}

void allowance_record(const struct allowance *allowance)
{
    struct quota_usage usage = {0};

    if (allowance->certainty == ROOM_ESTIMATED &&
        quota_read_record(allowance->folder_fd, &allowance->parameters, &usage.home))
        usage.checkpoints = allowance->taken;
    else if (quota_measure(allowance->folder_fd, NULL, &usage) < 0)
        return;
    quota_record(allowance->folder_fd, &allowance->parameters, quota_total(&usage));
}
