#include "broker/core/backfill.h"

#include "broker/core/core.h"
#include "broker/store/tables/job_index.h"

/* This is small, so that the jobs whose writes share the commit are not delayed. */
#define ROWS_AT_ONCE 50
#define PAUSE_MS 5
#define RETRY_MS 5000

struct backfill {
    struct core *core;
    struct event *timer;
    bool is_done; /* Only the store's thread touches this during a step. */
};

static int step_run(struct database *database, void *context)
{
    struct backfill *backfill = context;

    return database_jobs_backfill(database, ROWS_AT_ONCE, &backfill->is_done);
}

static void on_stepped(void *context, int status)
{
    struct backfill *backfill = context;

    if (status < 0 || !backfill->is_done)
        timer_start(backfill->timer, status < 0 ? RETRY_MS : PAUSE_MS);
}

static void on_timer(int fd, short what, void *context)
{
    struct backfill *backfill = context;

    store_submit(backfill->core->store, &(struct store_operation){step_run, on_stepped, backfill});
}

struct backfill *backfill_new(struct core *core)
{
    struct backfill *backfill = memory_new(sizeof(*backfill));

    backfill->core = core;
    backfill->timer = timer_new(core->loop, on_timer, backfill);
    if (!core->settings.is_private)
        timer_start(backfill->timer, 0);
    return backfill;
}

void backfill_free(struct backfill *backfill)
{
    if (backfill != NULL)
        loop_forget(&backfill->timer);
    free(backfill);
}
