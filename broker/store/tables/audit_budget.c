#include "broker/store/tables/audit_budget.h"

#include <sys/param.h>

#include "base/index.h"
#include "base/memory.h"
#include "broker/store/tables/audit.h"

/* These are small, so that the jobs whose writes share the commit are not delayed. */
#define ROWS_READ_AT_ONCE 4000
#define ROWS_REMOVED_AT_ONCE 500
/* Past this many users, each service's other users are counted together as one. */
#define USERS_MAX 100000

/* Says how many bytes of the log belong to one caller, or to one user of a service. */
struct share {
    uint64_t bytes;
    uint64_t kept_bytes;
    uint64_t part_bytes_max; /* How many bytes each caller or user within it may keep. */
    struct index parts_by_name;
    struct share **parts;
    size_t part_count;
};

struct audit_pass {
    struct arena *arena;
    uint64_t bytes_max;
    enum {
        STEP_COUNT,
        STEP_REMOVE,
        STEP_OVER
    } step;
    int64_t position; /* Each step goes from the newest record to the oldest. */
    int64_t end; /* Records from this number on were added during the pass, and are left alone. */
    struct share whole;
    size_t user_count;
};

struct audit_pass *audit_pass_new(uint64_t bytes_max)
{
    struct arena *arena = arena_new();
    struct audit_pass *pass = arena_take(arena, sizeof(*pass));

    *pass = (struct audit_pass){arena, bytes_max, STEP_COUNT, INT64_MAX};
    return pass;
}

void audit_pass_free(struct audit_pass *pass)
{
    if (pass == NULL)
        return;
    for (size_t i = 0; i < pass->whole.part_count; i++)
        index_clear(&pass->whole.parts[i]->parts_by_name, NULL);
    index_clear(&pass->whole.parts_by_name, NULL);
    arena_free(pass->arena);
}

bool audit_pass_is_over(const struct audit_pass *pass)
{
    return pass->step == STEP_OVER;
}

static struct share *part_obtain(struct share *share, const char *name, struct arena *arena)
{
    struct share *part = index_find(&share->parts_by_name, name);

    if (part == NULL) {
        part = arena_take(arena, sizeof(*part));
        index_add(&share->parts_by_name, arena_string(arena, name), part);
        ARENA_APPEND(arena, share->parts, share->part_count, part);
    }
    return part;
}

static struct share *user_obtain(struct audit_pass *pass, struct share *caller, const char *name)
{
    bool is_new = index_find(&caller->parts_by_name, name) == NULL;

    if (is_new && pass->user_count >= USERS_MAX)
        return part_obtain(caller, "", pass->arena);
    pass->user_count += is_new;
    return part_obtain(caller, name, pass->arena);
}

static int share_compare(const void *left, const void *right)
{
    uint64_t left_bytes = (*(struct share *const *)left)->bytes;
    uint64_t right_bytes = (*(struct share *const *)right)->bytes;

    return (left_bytes > right_bytes) - (left_bytes < right_bytes);
}

/* Divides a budget evenly. What a small part does not use is shared among the larger ones. */
static void share_divide(struct share *share, uint64_t bytes)
{
    qsort(share->parts, share->part_count, sizeof(void *), share_compare);
    for (size_t i = 0; i < share->part_count; i++) {
        share->part_bytes_max = bytes / (share->part_count - i);
        if (share->parts[i]->bytes > share->part_bytes_max)
            return;
        bytes -= share->parts[i]->bytes;
    }
}

static void count_conclude(struct audit_pass *pass)
{
    struct share *whole = &pass->whole;
    uint64_t target_bytes = pass->bytes_max - pass->bytes_max / AUDIT_SPARE_PART;

    pass->step = whole->bytes > target_bytes ? STEP_REMOVE : STEP_OVER;
    pass->position = pass->end;
    if (pass->step == STEP_OVER)
        return;
    share_divide(whole, target_bytes);
    for (size_t i = 0; i < whole->part_count; i++)
        share_divide(whole->parts[i], whole->part_bytes_max);
}

/* Returns whether the record stays. */
static bool row_take(struct audit_pass *pass, const struct audit_size *row)
{
    struct share *caller = part_obtain(&pass->whole, row->principal, pass->arena);
    struct share *user = user_obtain(pass, caller, row->user);

    if (pass->step == STEP_COUNT) {
        pass->end = MAX(pass->end, row->number + 1);
        pass->whole.bytes += row->bytes;
        caller->bytes += row->bytes;
        user->bytes += row->bytes;
        return true;
    }
    if (caller->kept_bytes >= pass->whole.part_bytes_max ||
        user->kept_bytes >= caller->part_bytes_max)
        return false;
    caller->kept_bytes += row->bytes;
    user->kept_bytes += row->bytes;
    return true;
}

int audit_pass_advance(struct audit_pass *pass, struct database *database)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct audit_size *rows = NULL;
    size_t count = 0;
    size_t removed_count = 0;

    int status = database_audit_list_sizes(database, pass->position, ROWS_READ_AT_ONCE, arena,
                                           &rows, &count);
    for (size_t i = 0; status == 0 && i < count && removed_count < ROWS_REMOVED_AT_ONCE; i++) {
        pass->position = rows[i].number;
        if (!row_take(pass, &rows[i])) {
            status = database_audit_remove(database, rows[i].number);
            removed_count++;
        }
    }
    if (status == 0 && count == 0 && pass->step == STEP_COUNT)
        count_conclude(pass);
    else if (status == 0 && count == 0)
        pass->step = STEP_OVER;
    return status;
}
