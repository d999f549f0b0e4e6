/* scheduler.h: Shares a worker's slots among its jobs, so that hanging jobs cannot starve short
 * ones. Jobs in held sandboxes take no part.
 *
 *   - No more jobs run at once than there are slots. The others are asleep, or paused with their
 *     wall clocks stopped, so a job never loses time to another.
 *   - A new job is not paused during its time slice. If it falls asleep or outlasts the slice, it
 *     yields its slot: the broker is told, and may send another job.
 *   - Jobs that have yielded keep a share of the slots, in which their owners take turns.
 *   - The jobs that are asleep or paused have a memory budget. A job that does not fit in it keeps
 *     its slot, so only as many jobs as there are slots can grow beyond it. */
#pragma once
#include <sys/queue.h>

#include "base/loop.h"
#include "workers/isolation/outcome.h"
#include "workers/isolation/run.h"

struct scheduler;

enum entry_state {
    ENTRY_NONE,    /* The scheduler does not have it. */
    ENTRY_WAITING, /* It is paused, or its next stage waits to start. */
    ENTRY_RUNNING,
    ENTRY_ASLEEP,
};

/* Represents one job, through all its stages. The caller fills the first part and zeroes the
 * rest. */
struct scheduler_entry {
    const char *owner;
    bool is_batch;
    /* An earlier attempt may have failed because its own alarm rang while it was paused. */
    bool is_rerun;
    int64_t deadline_ms; /* When its caller needs an answer, on the steady clock. 0 for never. */
    struct run *run;
    struct event *start; /* Made active when a stage that had to wait may start. */

    TAILQ_ENTRY(scheduler_entry) link;
    struct turns *turns;
    enum entry_state state;
    struct activity activity;
    int64_t ran_ms;  /* How long it has had a slot in all. */
    int64_t turn_ms; /* How long it has had one in this turn. */
    bool awaits_start;
    bool has_yielded;
    bool is_signalled;
};

struct scheduler_settings {
    uint32_t slots;
    uint32_t jobs_max;
    void (*on_yielded)(void *context); /* Called when a job has yielded its slot. */
    void *context;
};

struct scheduler *scheduler_new(struct event_base *loop, const struct scheduler_settings *settings);

/* Accepts NULL. */
void scheduler_free(struct scheduler *scheduler);

/* Call this before each of a job's stages. If it returns false, call it again when `start`
 * fires. */
bool scheduler_may_start(struct scheduler *scheduler, struct scheduler_entry *entry);

void scheduler_note_activity(struct scheduler *scheduler, struct scheduler_entry *entry,
                             const struct activity *activity);

/* A paused job cannot act on a signal, so it gets its owner's next turn. */
void scheduler_note_signal(struct scheduler_entry *entry);

/* `has_completed` says that the program ended by itself. Accepts an entry that was never added. */
void scheduler_remove(struct scheduler *scheduler, struct scheduler_entry *entry,
                      bool has_completed);
