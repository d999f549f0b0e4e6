#include "workers/launcher/archive/allowance.h"

#include <errno.h>

static struct disk_amount room_find(const struct allowance *allowance,
                                    const struct quota_usage *usage)
{
    const struct disk_terms *terms = &allowance->terms;
    struct disk_amount used = quota_total(usage);
    struct disk_amount largest = quota_largest_share(allowance->folder_fd, terms);
    struct disk_amount share = quota_share_room(allowance->folder_fd, terms, used);

    switch (allowance->kind) {
    case ALLOWANCE_CHECKPOINT:
        return disk_least(share, quota_limit_room(terms, used));
    case ALLOWANCE_SOLE_CHECKPOINT:
        return disk_least(share, quota_limit_room(terms, usage->home));
    case ALLOWANCE_RESTORE:
        return disk_least(largest,
                          disk_sum(usage->home, disk_most(share, (struct disk_amount){0})));
    default:
        return largest;
    }
}

int allowance_take(struct allowance *allowance, int64_t bytes)
{
    struct disk_amount wanted = {{bytes, 1}};

    if (!allowance->is_measured) {
        struct quota_usage usage = {0};
        int status = quota_measure(allowance->folder_fd, NULL, &usage);
        if (status < 0)
            return status;
        allowance->room = room_find(allowance, &usage);
        allowance->is_measured = true;
    }
    if (disk_exceeds(wanted, allowance->room))
        return -EDQUOT;
    allowance->room = disk_difference(allowance->room, wanted);
    return 0;
}

void allowance_record(const struct allowance *allowance)
{
    struct quota_usage usage = {0};

    if (quota_measure(allowance->folder_fd, NULL, &usage) == 0)
        quota_record(allowance->folder_fd, &allowance->terms, quota_total(&usage));
}
