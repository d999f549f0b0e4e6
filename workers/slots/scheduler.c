#include "workers/slots/scheduler.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/index.h"
#include "base/loop.h"
#include "base/memory.h"
#include "workers/slots/host_memory.h"
#include "workers/slots/time_slice.h"

#define TICK_MS 25
/* How long a job that has yielded runs before the next such job has its turn. */
#define TURN_MS 250
/* A sandbox uses at most about this much memory besides its job's own. */
#define SANDBOX_BYTES (8 * MIB)
/* How much a job that wakes may allocate before the back end notices, and pauses it. */
#define WAKING_BYTES (32 * MIB)
/* Shares of the slots are counted in quarters of a slot. */
#define QUARTERS 4
#define CREDIT_MAX_MS 1000

/* One owner's jobs of one priority take their turns together. */
struct turns {
    char *key;
    unsigned job_count;
    /* The number of their latest turn. Turns are numbered across the whole worker. */
    uint64_t latest;
    uint64_t count;
};

struct scheduler {
    struct scheduler_settings settings;
    TAILQ_HEAD(, scheduler_entry) entries; /* Oldest first. */
    struct index turns;
    struct event *tick;
    struct slice_history history;
    uint64_t cgroup_limit_bytes;
    uint64_t turn_count;
    uint32_t running;
    uint32_t waiting;
    uint32_t yielded;

    /* These are brought up to date at each tick. */
    int64_t now_ms;
    /* A long job is one that is awake and has yielded or outlasted its time slice. */
    uint32_t long_jobs;
    /* The share of the slots that long jobs get while new jobs want slots too. */
    uint32_t share_quarters;
    int64_t credit_ms; /* How much running time long jobs are short of that share. */
    uint64_t budget_bytes;
    /* The memory of the jobs that have no slot. This is also updated between ticks. */
    uint64_t parked_bytes;
};

static int64_t entry_shortest_slice_ms(const struct scheduler *scheduler,
                                       const struct scheduler_entry *entry)
{
    return slice_shortest_ms(&scheduler->history, entry->run->limits->wall_ms,
                             entry->activity.has_alarm || entry->is_rerun, scheduler->now_ms);
}

static bool entry_is_within_slice(const struct scheduler *scheduler,
                                  const struct scheduler_entry *entry)
{
    return entry->ran_ms < slice_length_ms(entry_shortest_slice_ms(scheduler, entry),
                                           scheduler->settings.slots, scheduler->long_jobs);
}

static bool entry_is_new(const struct scheduler *scheduler, const struct scheduler_entry *entry)
{
    return !entry->has_yielded && entry_is_within_slice(scheduler, entry);
}

static uint64_t entry_bytes(const struct scheduler_entry *entry)
{
    if (!entry->run->has_sandbox)
        return 0;
    return entry->activity.memory_peak_bytes + SANDBOX_BYTES +
           (entry->activity.is_asleep ? WAKING_BYTES : 0);
}

static bool entry_fits_budget(const struct scheduler *scheduler,
                              const struct scheduler_entry *entry)
{
    return entry->run->has_sandbox &&
           scheduler->parked_bytes + entry_bytes(entry) <= scheduler->budget_bytes;
}

static void state_enter(struct scheduler *scheduler, struct scheduler_entry *entry,
                        enum entry_state state)
{
    if (entry->state == ENTRY_RUNNING && state != ENTRY_NONE)
        scheduler->parked_bytes += entry_bytes(entry);
    if (state == ENTRY_RUNNING)
        scheduler->parked_bytes -= MIN(entry_bytes(entry), scheduler->parked_bytes);
    scheduler->running += (state == ENTRY_RUNNING) - (entry->state == ENTRY_RUNNING);
    scheduler->waiting += (state == ENTRY_WAITING) - (entry->state == ENTRY_WAITING);
    entry->state = state;
}

static void entry_pause(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    state_enter(scheduler, entry, ENTRY_WAITING);
    run_command(entry->run, RUN_PAUSE);
}

static void turn_begin(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    entry->turn_ms = 0;
    entry->is_signalled = false;
    if (entry_is_new(scheduler, entry))
        return;
    entry->turns->latest = ++scheduler->turn_count;
    entry->turns->count++;
}

static void entry_run(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    state_enter(scheduler, entry, ENTRY_RUNNING);
    turn_begin(scheduler, entry);
    entry->activity.is_asleep = false;
    if (TAKE(entry->awaits_start, false))
        event_active(entry->start, EV_TIMEOUT, 0);
    else
        run_command(entry->run, RUN_RESUME);
}

/* Whether a long job should run before an older one. Every second turn goes to the oldest job, so
 * that long jobs complete. The other turns go to the job that has run least, which may be nearly
 * done. */
static bool entry_passes(const struct scheduler *scheduler, const struct scheduler_entry *entry,
                         const struct scheduler_entry *older)
{
    if (entry->turns != older->turns)
        return entry->turns->latest < older->turns->latest;
    if (entry->is_signalled || older->is_signalled)
        return !older->is_signalled;
    if (entry_is_within_slice(scheduler, older))
        return false;
    return entry_is_within_slice(scheduler, entry) ||
           (entry->turns->count % 2 == 1 && entry->ran_ms < older->ran_ms);
}

/* Holds the jobs that might be run or paused next. Any of them may be NULL. */
struct candidates {
    struct scheduler_entry *next_new;
    struct scheduler_entry *next_long;
    struct scheduler_entry *to_pause; /* The long job that is furthest into its turn. */
    uint32_t long_running;
};

/* `competitor` is a running job that competes with the waiting ones for the next turn. It may be
 * NULL. */
static struct candidates candidates_find(const struct scheduler *scheduler,
                                         const struct scheduler_entry *competitor)
{
    struct candidates found = {0};
    struct scheduler_entry *entry;

    TAILQ_FOREACH (entry, &scheduler->entries, link) {
        bool is_waiting = entry->state == ENTRY_WAITING || entry == competitor;

        if (entry_is_new(scheduler, entry)) {
            if (is_waiting && found.next_new == NULL)
                found.next_new = entry;
        } else if (is_waiting) {
            if (found.next_long == NULL || entry_passes(scheduler, entry, found.next_long))
                found.next_long = entry;
        } else if (entry->state == ENTRY_RUNNING) {
            found.long_running++;
            if (entry_fits_budget(scheduler, entry) &&
                (found.to_pause == NULL || entry->turn_ms > found.to_pause->turn_ms))
                found.to_pause = entry;
        }
    }
    return found;
}

static void turn_end(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    struct scheduler_entry *next = candidates_find(scheduler, entry).next_long;

    if (next == entry) {
        turn_begin(scheduler, entry);
        return;
    }
    entry_pause(scheduler, entry);
    entry_run(scheduler, next);
}

/* Makes one change, and returns whether there was one to make. */
static bool slots_reassign_one(struct scheduler *scheduler)
{
    struct candidates found = candidates_find(scheduler, NULL);
    /* A fraction of a slot is given as a whole slot for that fraction of the time. */
    uint32_t long_share =
        (scheduler->share_quarters + (scheduler->credit_ms > 0 ? QUARTERS - 1 : 0)) / QUARTERS;
    bool is_long_next =
        found.next_long != NULL && (found.next_new == NULL || found.long_running < long_share);
    struct scheduler_entry *next = is_long_next ? found.next_long : found.next_new;

    if (next == NULL)
        return false;
    if (scheduler->running < scheduler->settings.slots)
        entry_run(scheduler, next);
    else if (found.to_pause != NULL && found.next_new != NULL && found.long_running > long_share)
        entry_pause(scheduler, found.to_pause);
    else if (found.to_pause != NULL && found.next_long != NULL &&
             found.to_pause->turn_ms >= TURN_MS)
        turn_end(scheduler, found.to_pause);
    else
        return false;
    return true;
}

static void slots_reassign(struct scheduler *scheduler)
{
    while (scheduler->waiting > 0 && slots_reassign_one(scheduler))
        continue;
}

/* The memory budget for jobs without a slot is what would be left if each running job used its
 * whole limit. Limits are seldom reached, so the budget is at least an eighth of the memory. It is
 * at most half. */
static void budget_update(struct scheduler *scheduler)
{
    uint64_t total_bytes = host_memory_available_bytes();
    uint64_t highest_limit_bytes = 0;
    const struct scheduler_entry *entry;

    scheduler->parked_bytes = 0;
    TAILQ_FOREACH (entry, &scheduler->entries, link) {
        total_bytes += entry_bytes(entry);
        highest_limit_bytes = MAX(highest_limit_bytes, entry->run->limits->memory_mib * MIB);
        if (entry->state != ENTRY_RUNNING)
            scheduler->parked_bytes += entry_bytes(entry);
    }
    total_bytes = MIN(total_bytes, scheduler->cgroup_limit_bytes);

    uint64_t left_bytes =
        total_bytes - MIN(total_bytes, highest_limit_bytes * scheduler->settings.slots);
    scheduler->budget_bytes = MIN(MAX(left_bytes, total_bytes / 8), total_bytes / 2);
}

/* Long jobs may have half of the slots, or a quarter if more of them seem to hang than there are
 * slots. */
static void shares_update(struct scheduler *scheduler, int64_t span_ms)
{
    uint32_t slots = scheduler->settings.slots;
    uint32_t long_jobs = 0;
    int64_t long_running = 0;
    uint32_t hanging = 0;
    const struct scheduler_entry *entry;

    TAILQ_FOREACH (entry, &scheduler->entries, link) {
        if (entry->state == ENTRY_ASLEEP || entry_is_new(scheduler, entry))
            continue;
        long_jobs++;
        long_running += entry->state == ENTRY_RUNNING;
        hanging += !entry_is_within_slice(scheduler, entry);
    }
    scheduler->long_jobs = long_jobs;
    scheduler->share_quarters = hanging > slots ? slots : 2 * slots;

    int64_t credit_ms = scheduler->credit_ms +
                        (scheduler->share_quarters - long_running * QUARTERS) * span_ms / QUARTERS;
    bool is_contended = long_jobs > 0 && long_jobs < scheduler->running + scheduler->waiting;
    if (is_contended)
        scheduler->credit_ms = MAX(MIN(credit_ms, CREDIT_MAX_MS), -CREDIT_MAX_MS);
    else if (long_jobs == 0)
        scheduler->credit_ms = 0;
}

/* Whether the jobs that have yielded are close to keeping new ones out. */
static bool scheduler_is_nearly_full(const struct scheduler *scheduler)
{
    return scheduler->parked_bytes > scheduler->budget_bytes / 3 * 2 ||
           scheduler->yielded > scheduler->settings.jobs_max * 2 / 3;
}

/* Makes a job's pauses count as wall time, so that a job which seems to hang reaches its wall limit
 * sooner. This happens when its caller can wait no longer, or when the worker is so full that the
 * caller's other jobs would miss their deadlines. */
static void deadline_check(const struct scheduler *scheduler, struct scheduler_entry *entry)
{
    if (entry->deadline_ms != 0 &&
        (scheduler->now_ms >= entry->deadline_ms || scheduler_is_nearly_full(scheduler)) &&
        entry->run->has_sandbox && entry->ran_ms >= entry_shortest_slice_ms(scheduler, entry)) {
        entry->deadline_ms = 0;
        run_command(entry->run, RUN_COUNT_PAUSES);
    }
}

/* Returns whether it has yielded just now. */
static bool entry_examine(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    const struct scheduler_settings *settings = &scheduler->settings;

    if (entry->state != ENTRY_RUNNING || !entry_fits_budget(scheduler, entry))
        return false;

    bool may_yield =
        !entry->has_yielded && scheduler->yielded + settings->slots < settings->jobs_max;
    bool has_slept = entry->activity.is_asleep &&
                     entry->ran_ms >= slice_sleep_grace_ms(settings->slots, scheduler->yielded);
    if (may_yield && (has_slept || !entry_is_within_slice(scheduler, entry))) {
        entry->has_yielded = true;
        scheduler->yielded++;
    }
    if (entry->has_yielded && entry->activity.is_asleep)
        state_enter(scheduler, entry, ENTRY_ASLEEP);
    return may_yield && entry->has_yielded;
}

static void on_tick(int fd, short what, void *context)
{
    struct scheduler *scheduler = context;
    int64_t now_ms = clock_steady_ms();
    int64_t span_ms = now_ms - TAKE(scheduler->now_ms, now_ms);
    struct scheduler_entry *entry;
    bool has_changes = false;

    if (TAILQ_EMPTY(&scheduler->entries))
        return;
    budget_update(scheduler);
    TAILQ_FOREACH (entry, &scheduler->entries, link) {
        /* The time that a job waits for its sandbox to be built does not count against its
         * slice. */
        if (entry->state == ENTRY_RUNNING && entry->run->has_sandbox) {
            entry->ran_ms += span_ms;
            entry->turn_ms += span_ms;
        }
        deadline_check(scheduler, entry);
        has_changes |= entry_examine(scheduler, entry);
    }
    shares_update(scheduler, span_ms);
    slots_reassign(scheduler);
    timer_start(scheduler->tick, TICK_MS);
    if (has_changes)
        scheduler->settings.on_yielded(scheduler->settings.context);
}

static void entry_add(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    AUTO_FREE char *key = string_format("%d%s", entry->is_batch, entry->owner);

    entry->turns = index_find(&scheduler->turns, key);
    if (entry->turns == NULL) {
        entry->turns = memory_new(sizeof(*entry->turns));
        entry->turns->key = TAKE_POINTER(key);
        index_add(&scheduler->turns, entry->turns->key, entry->turns);
    }
    entry->turns->job_count++;
    TAILQ_INSERT_TAIL(&scheduler->entries, entry, link);
    if (!evtimer_pending(scheduler->tick, NULL)) {
        scheduler->now_ms = clock_steady_ms();
        timer_start(scheduler->tick, TICK_MS);
    }
}

static bool slot_is_spare(const struct scheduler *scheduler)
{
    return scheduler->running < scheduler->settings.slots && scheduler->waiting == 0;
}

bool scheduler_may_start(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    entry->activity = (struct activity){0};
    if (entry->state == ENTRY_NONE)
        entry_add(scheduler, entry);
    if (entry->state != ENTRY_RUNNING && slot_is_spare(scheduler))
        state_enter(scheduler, entry, ENTRY_RUNNING);
    if (entry->state == ENTRY_RUNNING)
        return true;

    entry->awaits_start = true;
    state_enter(scheduler, entry, ENTRY_WAITING);
    slots_reassign(scheduler);
    return false;
}

void scheduler_note_activity(struct scheduler *scheduler, struct scheduler_entry *entry,
                             const struct activity *activity)
{
    entry->activity = *activity;
    if (entry->state == ENTRY_ASLEEP && !activity->is_asleep) {
        if (slot_is_spare(scheduler))
            state_enter(scheduler, entry, ENTRY_RUNNING);
        else
            entry_pause(scheduler, entry);
    }
    if (entry->state == ENTRY_RUNNING && activity->is_paused)
        run_command(entry->run, RUN_RESUME);
    slots_reassign(scheduler);
}

void scheduler_note_signal(struct scheduler_entry *entry)
{
    entry->is_signalled = entry->state == ENTRY_WAITING;
}

static void turns_free(void *value)
{
    struct turns *turns = value;

    free(turns->key);
    free(turns);
}

void scheduler_remove(struct scheduler *scheduler, struct scheduler_entry *entry,
                      bool has_completed)
{
    if (entry->state == ENTRY_NONE)
        return;
    if (has_completed)
        slice_history_note(&scheduler->history, entry->ran_ms, scheduler->now_ms);
    state_enter(scheduler, entry, ENTRY_NONE);
    scheduler->yielded -= entry->has_yielded;
    TAILQ_REMOVE(&scheduler->entries, entry, link);
    if (--entry->turns->job_count == 0) {
        index_remove(&scheduler->turns, entry->turns->key);
        turns_free(entry->turns);
    }
    slots_reassign(scheduler);
}

struct scheduler *scheduler_new(struct event_base *loop, const struct scheduler_settings *settings)
{
    struct scheduler *scheduler = memory_new(sizeof(*scheduler));

    scheduler->settings = *settings;
    scheduler->tick = timer_new(loop, on_tick, scheduler);
    scheduler->cgroup_limit_bytes = host_memory_cgroup_limit_bytes();
    TAILQ_INIT(&scheduler->entries);
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    if (scheduler == NULL)
        return;
    index_clear(&scheduler->turns, turns_free);
    loop_forget(&scheduler->tick);
    free(scheduler);
}
