#include "broker/core/retention.h"

#include <sys/param.h>

#include "base/clock.h"
#include "broker/core/core.h"
#include "broker/store/sql/engine.h"
#include "broker/store/tables/audit.h"
#include "broker/store/tables/audit_budget.h"
#include "broker/store/tables/blobs.h"
#include "broker/store/tables/inbox.h"
#include "broker/store/tables/jobs.h"
#include "broker/store/tables/sandboxes.h"
#include "broker/store/tables/urls.h"

/* This is small, so that the jobs whose writes share the commit are not delayed. */
#define ROWS_AT_ONCE 500
#define SWEEP_INTERVAL_MS 60000
#define CATCH_UP_INTERVAL_MS 20

/* A sweep runs early once new output has filled one eighth of the output budget. */
#define FRESH_SHARE 8

/* An audit record takes about this many bytes besides its strings. */
#define AUDIT_ROW_BYTES 64

struct retention {
    struct core *core;
    struct event *timer;

    uint64_t fresh_bytes; /* Output that has been stored since the last sweep. */

    /* The size of the records added since the last pass over the audit log began. */
    uint64_t fresh_audit_bytes;
    uint64_t audit_bytes_max; /* The budget that the last pass used, or 0 if another pass is due. */
    struct event *audit_timer;
    struct audit_pass *audit_pass; /* NULL between passes. */
    bool has_audit_step_run;

    /* Only the store's thread touches these during a sweep. */
    int64_t results_before_ms;
    int64_t audit_before_ms;
    uint64_t output_bytes_max;
    size_t jobs_removed;
    size_t records_removed;
    size_t entries_removed;
};

/* The files are removed before the commit. If the commit fails, the next sweep removes the row. */
static bool job_forget(void *context, const struct job_row *row)
{
    struct retention *retention = context;

    retention->jobs_removed++;
    if (row->is_spooled)
        spool_remove(&retention->core->spool, row->id, 0, STREAM_COUNT);
    return true;
}

static int sweep(struct database *database, void *context)
{
    struct retention *retention = context;

    retention->jobs_removed = 0;
    int status = database_jobs_expire(database, retention->results_before_ms, ROWS_AT_ONCE,
                                      job_forget, retention);
    if (status == 0)
        status = database_output_expire(database, retention->output_bytes_max, ROWS_AT_ONCE,
                                        job_forget, retention);
    if (status == 0)
        status = database_uploads_expire(database, retention->results_before_ms, ROWS_AT_ONCE);
    if (status == 0)
        status = database_blobs_expire(database, retention->results_before_ms);
    if (status == 0)
        status = database_urls_expire(database, clock_calendar_ms());
    if (status == 0)
        status = database_inbox_expire(database, clock_calendar_ms(), ROWS_AT_ONCE,
                                       &retention->entries_removed);
    if (status < 0)
        return status;
    return database_audit_expire(database, retention->audit_before_ms, ROWS_AT_ONCE,
                                 &retention->records_removed);
}

static void sweep_schedule(struct retention *retention, bool is_behind)
{
    uint64_t interval_ms =
        MIN(core_bounds(retention->core)->result_retention_ms, SWEEP_INTERVAL_MS);

    is_behind |= retention->fresh_bytes > core_bounds(retention->core)->output_bytes / FRESH_SHARE;
    timer_start(retention->timer, is_behind ? CATCH_UP_INTERVAL_MS : (int64_t)interval_ms);
}

static void on_swept(void *context, int status)
{
    struct retention *retention = context;

    sweep_schedule(retention,
                   status == 0 && MAX(MAX(retention->jobs_removed, retention->entries_removed),
                                      retention->records_removed) >= ROWS_AT_ONCE);
}

static void audit_pass_consider(struct retention *retention)
{
    uint64_t bytes_max = core_bounds(retention->core)->audit_bytes;

    if (retention->audit_pass != NULL ||
        (bytes_max == retention->audit_bytes_max &&
         retention->fresh_audit_bytes < bytes_max / AUDIT_SPARE_PART))
        return;
    retention->fresh_audit_bytes = 0;
    retention->audit_bytes_max = bytes_max;
    retention->audit_pass = audit_pass_new(bytes_max);
    timer_start(retention->audit_timer, CATCH_UP_INTERVAL_MS);
}

/* The store repeats an operation whose transaction failed. A step cannot be repeated, because the
 * pass has already moved on, so the repeat fails too. */
static int audit_step(struct database *database, void *context)
{
    struct retention *retention = context;

    if (TAKE(retention->has_audit_step_run, true))
        return -EAGAIN;
    return audit_pass_advance(retention->audit_pass, database);
}

static void on_audit_stepped(void *context, int status)
{
    struct retention *retention = context;

    if (status == 0 && !audit_pass_is_over(retention->audit_pass)) {
        timer_start(retention->audit_timer, CATCH_UP_INTERVAL_MS);
        return;
    }
    audit_pass_free(TAKE_POINTER(retention->audit_pass));
    if (status < 0)
        retention->audit_bytes_max = 0;
    else
        audit_pass_consider(retention);
}

static void on_audit_timer(int fd, short what, void *context)
{
    struct retention *retention = context;

    retention->has_audit_step_run = false;
    store_submit(retention->core->store,
                 &(struct store_operation){audit_step, on_audit_stepped, retention});
}

void retention_count_audit(struct retention *retention, const PbAuditRecord *record)
{
    retention->fresh_audit_bytes += AUDIT_ROW_BYTES + message_size(record);
    if (retention->audit_bytes_max != 0)
        audit_pass_consider(retention);
}

static void on_timer(int fd, short what, void *context)
{
    struct retention *retention = context;
    const struct bounds *bounds = core_bounds(retention->core);

    retention->results_before_ms = clock_calendar_ms() - (int64_t)bounds->result_retention_ms;
    retention->audit_before_ms = clock_calendar_ms() - (int64_t)bounds->audit_retention_ms;
    retention->output_bytes_max = bounds->output_bytes;
    retention->fresh_bytes = 0;
    audit_pass_consider(retention);
    store_submit(retention->core->store, &(struct store_operation){sweep, on_swept, retention});
}

struct retention *retention_new(struct core *core)
{
    struct retention *retention = memory_new(sizeof(*retention));

    retention->core = core;
    retention->timer = timer_new(core->loop, on_timer, retention);
    retention->audit_timer = timer_new(core->loop, on_audit_timer, retention);
    sweep_schedule(retention, false);
    if (!core->settings.is_private)
        audit_pass_consider(retention);
    return retention;
}

void retention_count_output(struct retention *retention, uint64_t bytes)
{
    uint64_t early_bytes = core_bounds(retention->core)->output_bytes / FRESH_SHARE;
    bool was_due = retention->fresh_bytes > early_bytes;

    retention->fresh_bytes += bytes;
    if (!was_due && retention->fresh_bytes > early_bytes && evtimer_pending(retention->timer, NULL))
        sweep_schedule(retention, true);
}

void retention_free(struct retention *retention)
{
    if (retention == NULL)
        return;
    loop_forget(&retention->timer);
    loop_forget(&retention->audit_timer);
    audit_pass_free(retention->audit_pass);
    free(retention);
}
