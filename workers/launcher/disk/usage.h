/* usage.h: Measures how much of a disk a tree of files takes, as du does. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum disk_unit {
    DISK_BYTES,
    DISK_INODES,
    DISK_UNIT_COUNT,
};

/* An amount of bytes and inodes. For an amount of room, a negative figure says how far a bound has
 * been passed. */
struct disk_amount {
    int64_t of[DISK_UNIT_COUNT];
};

struct disk_amount disk_sum(struct disk_amount left, struct disk_amount right);
struct disk_amount disk_difference(struct disk_amount left, struct disk_amount right);
struct disk_amount disk_least(struct disk_amount left, struct disk_amount right);
struct disk_amount disk_most(struct disk_amount left, struct disk_amount right);
struct disk_amount disk_scale(struct disk_amount amount, int numerator, int denominator);

/* Whether `left` is the greater in either unit. */
bool disk_exceeds(struct disk_amount left, struct disk_amount right);

/* Called every few hundred entries of a walk. */
struct disk_progress {
    void (*notify)(void *context);
    void *context;
};

/* Measures a tree of any depth, and follows no symbolic link. A missing tree has size zero. Returns
 * -EAGAIN if a folder was moved during the walk. `progress` may be NULL. */
int disk_measure(int parent_fd, const char *name, const struct disk_progress *progress,
                 struct disk_amount *ret_amount);
