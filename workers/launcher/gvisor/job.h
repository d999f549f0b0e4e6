/* job.h: Follows one job in a gVisor sandbox, from the worker's START to the supervisor's ENDED. */
#pragma once
#include "workers/launcher/cgroup/thrashing.h"
#include "workers/launcher/gvisor/supervisor.h"
#include "workers/launcher/usage/activity.h"

enum job_phase {
    JOB_IDLE,
    JOB_RUNNING,
    JOB_ENDED,      /* The program has ended, and has not been judged yet. */
    JOB_COLLECTING, /* Its files are being read. */
    JOB_DELIVERING, /* Its last output is on its way to the worker. */
};

struct job {
    struct supervisor *supervisor;
    int worker_fd; /* -1 once the worker has hung up. */
    enum job_phase phase;
    uint32_t id;
    struct order order;
    struct report report;
    bool fetches_files;
    bool is_cancelled;

    int64_t started_us; /* 0 while the job's files are being put in place. */
    int64_t ended_us;
    int64_t stopped_us; /* 0 until the agent is told to end the job. */
    int64_t frozen_before_us;
    bool wants_pause;
    bool counts_pauses;

    /* These are the cgroup's figures: when the job started, now, and at the agent's last sample. */
    int64_t cpu_before_us;
    uint64_t memory_before_bytes;
    struct usage usage;
    int64_t sampled_cpu_us;
    struct frame_usage sample;
    bool awaits_sample;
    int64_t checked_us;
    struct activity_meter activity;
    struct thrashing_meter thrashing;
};

/* Takes the descriptors. `id` must not have been used in this sandbox lately. */
void job_start(struct job *job, uint32_t id, const struct order *start, int fds[JOB_FD_COUNT]);

/* These take an order that is not START, and a frame. The second returns false if it is invalid. */
void job_obey(struct job *job, const struct order *order);
bool job_take_frame(struct job *job, enum frame_kind kind, Bytes payload);

/* Whether it has a program, as opposed to a file operation, that has not been judged yet. */
bool job_runs_program(const struct job *job);

/* If a job has several reasons to end, the first one is reported. */
void job_note_ending(struct job *job, enum ending ending);

/* Call this after each turn. It checks the limits, and moves the job on as far as it can. At the
 * end it reports to the worker, and the job is idle again. */
void job_advance(struct job *job);

/* Returns how soon job_advance must be called. */
int job_timeout_ms(const struct job *job);
