#include "workers/launcher/gvisor/job.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/program.h"
#include "proto/model/stream.h"
#include "workers/launcher/protocol/step.h"

/* If the agent takes longer than this to end a job, we end the kernel. */
#define STOP_TIMEOUT_US 10000000
/* The agent is asked for a sample only once the sandbox has used this much processor time since the
 * last one, so that a sleeping job costs nothing. */
#define SAMPLE_CPU_US 2000
#define NOTE_BYTES_MAX (256 * MIB)

/* Some of the worker's descriptors are files in memory, so what the agent may write is bounded. */
static const uint64_t output_bytes_max[JOB_FD_COUNT] = {
    [JOB_FD_STDOUT] = UINT64_MAX,
    [JOB_FD_STDERR] = UINT64_MAX,
    [JOB_FD_NOTE] = NOTE_BYTES_MAX,
    [JOB_FD_FETCHED] = FETCHED_BYTES_MAX,
    [JOB_FD_MANIFEST] = 2 * MANIFEST_BYTES_MAX,
};

static bool job_is_held(const struct job *job)
{
    return job->supervisor->runsc.hold != NULL;
}

bool job_runs_program(const struct job *job)
{
    return (job->phase == JOB_RUNNING || job->phase == JOB_ENDED) && !job->order.writes_only_that;
}

void job_note_ending(struct job *job, enum ending ending)
{
    if (job->report.outcome.ending == ENDING_BY_ITSELF)
        job->report.outcome.ending = ending;
}

static void order_send(const struct job *job, const struct order *order)
{
    tunnel_send(job->supervisor->tunnel, FRAME_ORDER, job->id, order, sizeof(*order));
}

static void job_stop(struct job *job)
{
    if (job->stopped_us != 0)
        return;
    job->stopped_us = clock_steady_us();
    order_send(job, &(struct order){.kind = ORDER_STOP});
}

static void clocks_start(struct job *job)
{
    job->started_us = clock_steady_us();
    job->frozen_before_us = supervisor_frozen_us(job->supervisor, job->started_us);
    cgroup_leaf_measure(&job->supervisor->runsc.cgroup, &job->usage);
    job->cpu_before_us = job->sampled_cpu_us = job->usage.cpu_us;
}

void job_start(struct job *job, uint32_t id, const struct order *start, int fds[JOB_FD_COUNT])
{
    struct frame_start frame = {*start};
    struct stat facts;

    *job = (struct job){job->supervisor,
                        job->worker_fd,
                        JOB_RUNNING,
                        id,
                        *start,
                        {REPORT_ENDED},
                        .fetches_files = fds[JOB_FD_FETCHED] >= 0,
                        .checked_us = clock_steady_us(),
                        .activity.hides_alarm = true};
    frame.stdin_is_file = fstat(fds[JOB_FD_STDIN], &facts) == 0 && S_ISREG(facts.st_mode);
    frame.order.reports_start |= frame.stdin_is_file && facts.st_size > (off_t)FRAME_BYTES_MAX;
    lseek(fds[JOB_FD_PLAN], 0, SEEK_SET);
    for (enum job_fd fd = 0; fd < JOB_FD_COUNT; fd++) {
        if (fds[fd] < 0)
            continue;
        frame.fd_mask |= 1U << fd;
        stream_add(job->supervisor->tunnel, STREAM_ID(id, fd), TAKE_FD(fds[fd]),
                   job_fd_is_input(fd), output_bytes_max[fd]);
    }
    tunnel_send(job->supervisor->tunnel, FRAME_START, id, &frame, sizeof(frame));
    if (!frame.order.reports_start)
        clocks_start(job);
}

void job_obey(struct job *job, const struct order *order)
{
    if (job->phase == JOB_IDLE)
        return;
    if (order->kind == ORDER_SIGNAL || order->kind == ORDER_RESIZE)
        order_send(job, order);
    if (order->kind == ORDER_PAUSE || order->kind == ORDER_RESUME)
        job->wants_pause = order->kind == ORDER_PAUSE;
    job->counts_pauses |= order->kind == ORDER_COUNT_PAUSES;
    job->is_cancelled |= order->kind == ORDER_STOP;
}

static void sample_take(struct job *job, const struct frame_usage *sample)
{
    struct outcome *outcome = &job->report.outcome;

    job->sample = *sample;
    job->awaits_sample = false;
    cgroup_leaf_measure(&job->supervisor->runsc.cgroup, &job->usage);
    job->sampled_cpu_us = job->usage.cpu_us;
    outcome->memory_peak_bytes = MAX(outcome->memory_peak_bytes, sample->resident_bytes);
}

/* The agent cannot claim that a limit was reached, except for a disk that had no room for the
 * job's files. */
static bool ended_take(struct job *job, Bytes payload)
{
    struct frame_ended ended;

    if (!payload_take(payload, &ended, sizeof(ended)) || ended.ending > ENDING_NO_KERNEL ||
        (ended.ending != ENDING_BY_ITSELF && ended.ending != ENDING_DISK_LIMIT &&
         ended.ending < ENDING_SANDBOX_DIED))
        return false;
    if (job->phase == JOB_COLLECTING) {
        job->report.outcome.ending = ENDING_SANDBOX_DIED;
        job->phase = JOB_DELIVERING;
    }
    if (job->phase != JOB_RUNNING)
        return true;

    job->phase = JOB_ENDED;
    job->ended_us = clock_steady_us();
    job->report.failure = ended.failure;
    failure_sanitize(&job->report.failure);
    job->report.outcome.wait_status = ended.wait_status;
    job->report.outcome.has_leftovers = ended.has_leftovers != 0 && job_is_held(job);
    job->report.outcome.knew_session = ended.knew_session != 0;
    job_note_ending(job, ended.ending);
    sample_take(job, &ended.usage);
    return true;
}

bool job_take_frame(struct job *job, enum frame_kind kind, Bytes payload)
{
    struct report process = {REPORT_PROCESS};
    struct frame_usage sample;

    if (kind == FRAME_ENDED)
        return ended_take(job, payload);
    if (kind == FRAME_USAGE && payload_take(payload, &sample, sizeof(sample))) {
        if (job->phase == JOB_RUNNING)
            sample_take(job, &sample);
    } else if (kind == FRAME_PROCESS && TAKE(job->order.reports_process_id, false) &&
               payload_take(payload, &process.process_id, sizeof(int32_t))) {
        report_send(job->worker_fd, &process);
    } else if (kind == FRAME_STARTED && job->started_us == 0) {
        clocks_start(job);
    } else if (kind == FRAME_COLLECTED && job->phase == JOB_COLLECTING) {
        job->phase = JOB_DELIVERING;
    } else {
        return false;
    }
    return true;
}

static int64_t paused_us(const struct job *job, int64_t now_us)
{
    return job->counts_pauses || job->started_us == 0
               ? 0
               : supervisor_frozen_us(job->supervisor, now_us) - job->frozen_before_us;
}

static int64_t wall_us(const struct job *job, int64_t now_us)
{
    return job->started_us != 0 ? MAX(now_us - job->started_us - paused_us(job, now_us), 0) : 0;
}

/* gVisor counts the time that a task could run, even if the host did not run it. So a job in a held
 * sandbox is charged no more than the whole sandbox has really used. */
static int64_t cpu_us(const struct job *job)
{
    int64_t sandbox_us = job->started_us != 0 ? job->usage.cpu_us - job->cpu_before_us : 0;

    return MAX(job_is_held(job) ? MIN(job->sample.cpu_us, sandbox_us) : sandbox_us, 0);
}

/* gVisor counts shared pages once for each process, so the sandbox's own figure must agree. */
static bool memory_is_exceeded(const struct job *job)
{
    uint64_t limit_bytes = job->order.limits.memory_bytes;

    return job->usage.hit_memory_limit || job->sample.ran_out_of_memory ||
           (job_is_held(job) && job->sample.resident_bytes > limit_bytes &&
            runsc_guest_bytes(&job->supervisor->runsc) > limit_bytes);
}

static void limits_check(struct job *job, int64_t now_us)
{
    struct runsc *runsc = &job->supervisor->runsc;
    const struct job_limits *limits = &job->order.limits;

    if (cgroup_leaf_measure(&runsc->cgroup, &job->usage) < 0)
        job_note_ending(job, ENDING_SANDBOX_DIED);
    else if (job->usage.hit_host_memory)
        job_note_ending(job, ENDING_HOST_MEMORY);
    else if (memory_is_exceeded(job) ||
             thrashing_detect(&job->thrashing, &runsc->cgroup, NULL, now_us))
        job_note_ending(job, ENDING_MEMORY_LIMIT);
    else if (job->sample.tasks > limits->tasks)
        job_note_ending(job, ENDING_TASK_LIMIT);
    else if (!job_is_held(job) && scratch_is_overfull(&runsc->scratch))
        job_note_ending(job, ENDING_DISK_LIMIT);
    else if (limits->cpu_us != 0 && cpu_us(job) > limits->cpu_us)
        job_note_ending(job, ENDING_CPU_LIMIT);
    else if (limits->wall_us != 0 && wall_us(job, now_us) >= limits->wall_us)
        job_note_ending(job, ENDING_WALL_LIMIT);
}

/* Pauses and resumes the job as the worker has ordered, and reports its activity. */
static void schedule_follow(struct job *job, int64_t now_us)
{
    struct usage usage = job->usage;

    usage.memory_peak_bytes -= MIN(job->memory_before_bytes, usage.memory_peak_bytes);
    job->wants_pause |= activity_check_growth(&job->activity, &usage, job->worker_fd);
    supervisor_freeze(job->supervisor, job->wants_pause);
    if (job->wants_pause)
        job->activity = (struct activity_meter){.hides_alarm = true};
    else
        activity_sample(&job->activity, getpid(), &usage, now_us, job->worker_fd);
}

int job_timeout_ms(const struct job *job)
{
    int64_t now_us = clock_steady_us();
    int64_t left_us = job->checked_us + TICK_MS * 1000L - now_us;

    if (job->phase != JOB_RUNNING)
        return job->phase == JOB_ENDED ? 0 : TICK_MS;
    if (job->order.limits.wall_us != 0 && job->stopped_us == 0)
        left_us = MIN(left_us, job->order.limits.wall_us - wall_us(job, now_us));
    return (int)(MAX(left_us, 0) + 999) / 1000;
}

static void running_advance(struct job *job)
{
    int64_t now_us = clock_steady_us();

    if (job->is_cancelled)
        job_note_ending(job, ENDING_STOPPED);
    if (job_timeout_ms(job) == 0) {
        job->checked_us = now_us;
        limits_check(job, now_us);
        if (job->usage.cpu_us - job->sampled_cpu_us >= SAMPLE_CPU_US &&
            !TAKE(job->awaits_sample, true))
            tunnel_send(job->supervisor->tunnel, FRAME_SAMPLE, job->id, NULL, 0);
        if (job->started_us != 0 && !job_is_held(job) && job->stopped_us == 0)
            schedule_follow(job, now_us);
    }
    if (job->report.outcome.ending != ENDING_BY_ITSELF)
        job_stop(job);
    if (job->stopped_us != 0 && now_us - job->stopped_us > STOP_TIMEOUT_US)
        job->supervisor->is_lost = true;
}

static void outcome_fill(struct job *job)
{
    struct outcome *outcome = &job->report.outcome;
    bool forbids_writing = job->order.disk_status.forbids_writing;

    limits_check(job, job->ended_us);
    if (forbids_writing && wait_status_is_signal(outcome->wait_status, SIGXFSZ))
        job_note_ending(job, ENDING_DISK_LIMIT);
    outcome->wall_us = wall_us(job, job->ended_us);
    outcome->paused_us = paused_us(job, job->ended_us);
    outcome->cpu_us = cpu_us(job);
    outcome->is_disk_full =
        job_is_held(job) &&
        (outcome->ending == ENDING_DISK_LIMIT ||
         (outcome->ending == ENDING_BY_ITSELF && outcome->wait_status != 0 && forbids_writing));
    if (!job_is_held(job) && job->usage.memory_peak_bytes > job->memory_before_bytes)
        outcome->memory_peak_bytes = job->usage.memory_peak_bytes - job->memory_before_bytes;
}

static void job_conclude(struct job *job)
{
    struct outcome *outcome = &job->report.outcome;

    outcome_fill(job);
    if (outcome->has_leftovers && outcome->ending != ENDING_BY_ITSELF)
        job_stop(job);
    job->phase = JOB_DELIVERING;
    job->fetches_files &= ending_leaves_files(outcome->ending);
    if (job->fetches_files) {
        order_send(job, &(struct order){.kind = ORDER_COLLECT});
        job->phase = JOB_COLLECTING;
    }
}

/* A job that has been cancelled does not wait for a reader that may never come back. */
static bool output_is_delivered(const struct job *job)
{
    for (enum job_fd fd = 0; fd < JOB_FD_COUNT; fd++) {
        enum stream_state state = stream_state(job->supervisor->tunnel, STREAM_ID(job->id, fd));

        if (job_fd_is_input(fd) || (fd >= JOB_FD_FETCHED && !job->fetches_files))
            continue;
        if (state == STREAM_OPEN || (state == STREAM_BLOCKED && !job->is_cancelled))
            return false;
    }
    return true;
}

static void job_finish(struct job *job)
{
    for (enum job_fd fd = 0; fd < JOB_FD_COUNT; fd++)
        stream_remove(job->supervisor->tunnel, STREAM_ID(job->id, fd));
    tunnel_send(job->supervisor->tunnel, FRAME_RELEASE, job->id, NULL, 0);
    job->phase = JOB_IDLE;
    report_send(job->worker_fd, &job->report);
}

/* If the kernel died at the memory limit, the job's files died with it, and its list of them stays
 * empty. Any other loss is never the program's fault, unless it had already passed a limit. */
static void job_lose(struct job *job)
{
    if (job->phase == JOB_RUNNING)
        job->ended_us = clock_steady_us();
    outcome_fill(job);
    job_note_ending(job, ENDING_SANDBOX_DIED);
    job->report.outcome.has_leftovers = false;
    job_finish(job);
}

/* The agent does not get for ever to hand over the last output of a job that has been cancelled. */
static void delivery_advance(struct job *job)
{
    if (job->is_cancelled && job->stopped_us == 0)
        job->stopped_us = clock_steady_us();
    if (output_is_delivered(job))
        job_finish(job);
    else if (job->is_cancelled && clock_steady_us() - job->stopped_us > STOP_TIMEOUT_US)
        job->supervisor->is_lost = true;
}

void job_advance(struct job *job)
{
    if (job->phase == JOB_RUNNING && !job->supervisor->is_lost)
        running_advance(job);
    if (job->phase == JOB_ENDED)
        job_conclude(job);
    if (job->phase == JOB_COLLECTING && job->is_cancelled) {
        job->report.outcome.ending = ENDING_STOPPED;
        job_finish(job);
    }
    if (job->phase == JOB_DELIVERING)
        delivery_advance(job);
    if (job->phase != JOB_IDLE && job->supervisor->is_lost)
        job_lose(job);
}
