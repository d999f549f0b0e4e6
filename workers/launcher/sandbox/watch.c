#include "workers/launcher/sandbox/watch.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/program.h"
#include "workers/launcher/cgroup/thrashing.h"
#include "workers/launcher/protocol/monitor_link.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/collector.h"
#include "workers/launcher/sandbox/terminal.h"
#include "workers/launcher/usage/activity.h"
#include "workers/launcher/usage/kernel_memory.h"
#include "workers/launcher/usage/pause.h"
#include "workers/launcher/usage/watchdog.h"

/* The job's usage is read this often. In between, the kernel enforces the memory, task and disk
 * limits. */
#define TICK_US 20000
/* If a job's program takes longer than this to die, its sandbox is given up. */
#define STOP_TIMEOUT_US 10000000

struct watch {
    struct sandbox *sandbox;
    const struct job_limits *limits;
    struct report *report;
    int worker_fd;
    struct terminal *terminal; /* NULL if the job has none. */
    struct usage usage;
    /* The memory that a held sandbox held outside its processes before this job. */
    uint64_t others_bytes;
    int64_t started_us; /* 0 while the job's files are being put in place. */
    int64_t stopped_us; /* 0 until the job is killed. */
    struct activity_meter activity;
    struct thrashing_meter thrashing;
    struct pause pause;
    struct monitor_link monitor; /* Only in a held sandbox. */
    struct disk_status disk;
    bool wants_pause;
    bool counts_pauses;
    bool entry_is_silent;
    bool is_over;
};

/* If a job has several reasons to end, the first one is reported. */
static void ending_note(struct watch *watch, enum ending ending)
{
    if (watch->report->outcome.ending == ENDING_BY_ITSELF)
        watch->report->outcome.ending = ending;
}

static void setup_failure_note(struct watch *watch, int status, const char *step)
{
    failure_note(&watch->report->failure, status, step, NULL);
    ending_note(watch, ENDING_SETUP_FAILED);
}

static void job_stop(struct watch *watch)
{
    if (watch->stopped_us != 0)
        return;
    watch->stopped_us = clock_steady_us();
    sandbox_kill(watch->sandbox);
}

static int64_t paused_us(const struct watch *watch, int64_t now_us)
{
    return (watch->counts_pauses ? 0 : pause_total_us(&watch->pause, now_us)) +
           monitor_link_paused_us(&watch->monitor, now_us);
}

static int64_t wall_us(const struct watch *watch, int64_t now_us)
{
    return watch->started_us != 0 ? MAX(now_us - watch->started_us - paused_us(watch, now_us), 0)
                                  : 0;
}

/* Returns the memory outside the job's processes, for the watchdog. It is 0 for an unconfined job,
 * which shares the host's namespaces. */
static uint64_t outside_bytes(const struct sandbox *sandbox)
{
    if (sandbox->host->features.is_unconfined || sandbox->host->features.cgroup_version != 0)
        return 0;
    return kernel_memory_bytes() + (sandbox->host->held != NULL
                                        ? scratch_attached_bytes()
                                        : scratch_used_bytes(&sandbox->scratch));
}

static int usage_measure(struct watch *watch)
{
    struct sandbox *sandbox = watch->sandbox;

    if (sandbox->host->features.cgroup_version != 0)
        return cgroup_leaf_measure(&sandbox->cgroup, &watch->usage);

    uint64_t bytes = outside_bytes(sandbox);
    watch->others_bytes = MIN(watch->others_bytes, bytes);
    struct watchdog_extra extra = {sandbox->reaped.cpu_us, bytes - watch->others_bytes};
    return watchdog_sample(sandbox->init.pid, watch->limits, &extra, &watch->usage);
}

static void limits_check(struct watch *watch, int64_t now_us)
{
    struct sandbox *sandbox = watch->sandbox;
    const struct job_limits *limits = watch->limits;
    struct usage *usage = &watch->usage;
    int status = usage_measure(watch);
    struct held_context *held = sandbox->host->held;

    monitor_link_receive(&watch->monitor);
    if (status < 0)
        ending_note(watch, ENDING_SANDBOX_DIED);
    else if (usage->hit_host_memory && (held == NULL || !cgroup_leaf_has_been_full(&held->cgroup)))
        ending_note(watch, ENDING_HOST_MEMORY);
    else if (usage->hit_memory_limit || usage->hit_host_memory)
        ending_note(watch, ENDING_MEMORY_LIMIT);
    else if (usage->hit_task_limit)
        ending_note(watch, ENDING_TASK_LIMIT);
    else if (watch->monitor.is_over_quota || scratch_is_overfull(&sandbox->scratch))
        ending_note(watch, ENDING_DISK_LIMIT);
    else if (watch->started_us != 0 && limits->cpu_us != 0 && usage->cpu_us > limits->cpu_us)
        ending_note(watch, ENDING_CPU_LIMIT);
    else if (limits->wall_us != 0 && wall_us(watch, now_us) >= limits->wall_us)
        ending_note(watch, ENDING_WALL_LIMIT);
}

/* Only our own code writes to this socket, because it closes when the program starts. */
static void entry_receive(struct watch *watch)
{
    struct report heard;

    if (packet_receive(watch->sandbox->entry_fd, &heard, sizeof(heard), NULL, 0) < 0) {
        watch->entry_is_silent = true;
    } else if (heard.kind == REPORT_STARTED) {
        watch->started_us = heard.at_us;
        cgroup_leaf_discount(&watch->sandbox->cgroup, heard.outcome.cpu_us);
    } else {
        watch->report->failure = heard.failure;
        ending_note(watch, heard.outcome.ending);
    }
}

/* The monitor looks at the disk once more, since a job can pass the quota just before it exits. */
static void quota_judge(struct watch *watch)
{
    struct outcome *outcome = &watch->report->outcome;

    monitor_link_finish(&watch->monitor);
    if (watch->monitor.is_over_quota ||
        (watch->disk.forbids_writing && wait_status_is_signal(outcome->wait_status, SIGXFSZ)))
        ending_note(watch, ENDING_DISK_LIMIT);
    outcome->is_disk_full = outcome->ending == ENDING_DISK_LIMIT ||
                            (outcome->ending == ENDING_BY_ITSELF && outcome->wait_status != 0 &&
                             (watch->disk.forbids_writing || watch->disk.forbids_creating));
}

static void ending_judge(struct watch *watch, int64_t now_us)
{
    struct sandbox *sandbox = watch->sandbox;
    struct outcome *outcome = &watch->report->outcome;
    struct usage *usage = &watch->usage;

    while (!watch->entry_is_silent && fd_await_readable(sandbox->entry_fd, 0))
        entry_receive(watch);

    /* With no cgroup, the peak that wait4 gave covers what the watchdog missed. */
    usage->memory_peak_bytes = MAX(usage->memory_peak_bytes, sandbox->reaped.memory_peak_bytes);
    limits_check(watch, now_us);
    if (WIFSIGNALED(outcome->wait_status) && init_has_died(&sandbox->init))
        ending_note(watch, ENDING_SANDBOX_DIED);

    outcome->wall_us = wall_us(watch, now_us);
    outcome->paused_us = paused_us(watch, now_us);
    outcome->cpu_us = MAX(usage->cpu_us, 0);
    outcome->memory_peak_bytes = usage->memory_peak_bytes != 0 ? usage->memory_peak_bytes
                                                               : sandbox->reaped.memory_peak_bytes;
    /* The monitor must not measure the files of a job that is still being killed. */
    sandbox_end_processes(sandbox, outcome->ending == ENDING_BY_ITSELF);
    if (sandbox->host->held != NULL)
        quota_judge(watch);
    if (outcome->ending != ENDING_BY_ITSELF && TAKE(sandbox->has_leftovers, false))
        sandbox_end_processes(sandbox, false);
    watch->is_over = true;
}

/* The program has outlived SIGKILL for too long. The reason why it was killed still stands. */
static void job_abandon(struct watch *watch)
{
    ending_note(watch, ENDING_SANDBOX_DIED);
    watch->sandbox->has_leftovers = watch->sandbox->host->held != NULL;
    watch->is_over = true;
}

/* Returns false if the worker wants the job ended, or has gone. */
static bool worker_receive(struct watch *watch)
{
    struct order order;

    if (packet_receive(watch->worker_fd, &order, sizeof(order), NULL, 0) < 0) {
        watch->worker_fd = -1;
        return false;
    }
    if (order.kind == ORDER_SIGNAL && watch->sandbox->entry_pid != 0)
        kill(-watch->sandbox->entry_pid, order.signal);
    if (order.kind == ORDER_RESIZE)
        terminal_resize(watch->terminal, &order);
    if (order.kind == ORDER_PAUSE || order.kind == ORDER_RESUME)
        watch->wants_pause = order.kind == ORDER_PAUSE;
    watch->counts_pauses |= order.kind == ORDER_COUNT_PAUSES;
    return order.kind != ORDER_STOP;
}

static struct timespec pause_until_check(const struct watch *watch)
{
    int64_t pause_us = TICK_US;

    if (watch->started_us != 0 && watch->stopped_us == 0 && watch->limits->wall_us != 0 &&
        !pause_is_on(&watch->pause) && watch->monitor.paused_since_us == 0)
        pause_us = MIN(pause_us, watch->limits->wall_us - wall_us(watch, clock_steady_us()));
    return (struct timespec){.tv_nsec = MAX(pause_us, 0) * 1000};
}

/* Pauses and resumes the job as the worker has ordered, and reports its activity. Jobs in held
 * sandboxes are never paused in this way. */
static void schedule_follow(struct watch *watch, int64_t now_us)
{
    pid_t init_pid = watch->sandbox->init.pid;

    if (watch->started_us == 0 || watch->sandbox->host->held != NULL)
        return;
    watch->wants_pause |= activity_check_growth(&watch->activity, &watch->usage, watch->worker_fd);
    pause_update(&watch->pause, init_pid, watch->wants_pause, watch->usage.cpu_us, now_us);
    if (watch->wants_pause)
        watch->activity = (struct activity_meter){0};
    else
        activity_sample(&watch->activity, init_pid, &watch->usage, now_us, watch->worker_fd);
}

static void watch_turn(struct watch *watch)
{
    bool awaits_start = watch->started_us == 0 && !watch->entry_is_silent;
    struct pollfd fds[3 + TERMINAL_WAIT_COUNT] = {
        {.fd = watch->sandbox->child_signal_fd, .events = POLLIN},
        {.fd = watch->worker_fd, .events = POLLIN},
        {.fd = awaits_start ? watch->sandbox->entry_fd : -1, .events = POLLIN},
    };
    struct timespec pause = pause_until_check(watch);

    terminal_wait(watch->terminal, fds + 3);
    ppoll(fds, COUNT_OF(fds), &pause, NULL);
    terminal_turn(watch->terminal);
    if (fds[0].revents != 0 && sandbox_reap(watch->sandbox, &watch->report->outcome.wait_status)) {
        ending_judge(watch, clock_steady_us());
        return;
    }
    if (fds[2].revents != 0) {
        entry_receive(watch);
        return;
    }
    if (fds[1].revents != 0 && !worker_receive(watch))
        ending_note(watch, ENDING_STOPPED);

    int64_t now_us = clock_steady_us();
    struct held_context *held = watch->sandbox->host->held;
    if (thrashing_detect(&watch->thrashing, &watch->sandbox->cgroup,
                         held != NULL ? &held->cgroup : NULL, now_us))
        ending_note(watch, ENDING_MEMORY_LIMIT);
    limits_check(watch, now_us);
    if (watch->report->outcome.ending != ENDING_BY_ITSELF)
        job_stop(watch);
    else
        schedule_follow(watch, now_us);
    if (watch->stopped_us != 0 && now_us - watch->stopped_us > STOP_TIMEOUT_US)
        job_abandon(watch);
}

static bool job_start(struct watch *watch, const struct order *start, int *fds)
{
    struct sandbox *sandbox = watch->sandbox;
    int status = cgroup_leaf_limit(&sandbox->cgroup, watch->limits);

    if (status == -EBUSY) {
        ending_note(watch, ENDING_MEMORY_LIMIT);
        return false;
    }
    if (status == 0)
        status = sandbox_prepare(sandbox, start);
    if (status < 0) {
        setup_failure_note(watch, status, "set the job's limits");
        return false;
    }

    status = network_open_ports(start->ports, watch->worker_fd);
    if (status < 0) {
        setup_failure_note(watch, status, "open the job's way out");
        return false;
    }

    status = start->has_terminal ? terminal_new(start, fds, &watch->terminal) : 0;
    if (status < 0) {
        setup_failure_note(watch, status, "open a terminal");
        return false;
    }

    status = sandbox->host->held == NULL
                 ? 0
                 : monitor_link_open(&watch->monitor, sandbox->host->held->monitor_fd, start,
                                     &watch->disk);
    if (status < 0) {
        setup_failure_note(watch, status, "reach the sandbox's monitor");
        return false;
    }

    struct order order = *start;
    watch->others_bytes = sandbox->host->held != NULL ? outside_bytes(sandbox) : 0;
    order.disk_status = watch->disk;
    watch->started_us = start->reports_start ? 0 : clock_steady_us();
    status = packet_send(sandbox->entry_fd, &order, sizeof(order), fds, JOB_FD_FETCHED);
    if (status < 0) {
        /* A tiny memory limit can kill the entry process before it hears of the job. */
        limits_check(watch, watch->started_us);
        ending_note(watch, ENDING_SANDBOX_DIED);
    }
    return status == 0;
}

/* This has no time limit, because it takes as long as the worker takes to read the files. */
static void files_collect(struct watch *watch, const int *fds)
{
    enum ending *ending = &watch->report->outcome.ending;
    struct collector collector;
    bool is_wanted = true;

    if (collector_start(&collector, watch->sandbox, fds) < 0) {
        *ending = ENDING_SANDBOX_DIED;
        return;
    }

    struct pollfd waited[] = {{collector.fd, POLLIN}, {watch->worker_fd, POLLIN}};
    while (is_wanted && (poll(waited, COUNT_OF(waited), -1) < 0 || waited[0].revents == 0))
        is_wanted = waited[1].revents == 0 || worker_receive(watch);
    if (!collector_finish(&collector))
        *ending = is_wanted ? ENDING_SANDBOX_DIED : ENDING_STOPPED;
}

void watch_job(struct sandbox *sandbox, int worker_fd, const struct order *start,
               int fds[JOB_FD_COUNT], struct report *report)
{
    struct watch watch = {
        .sandbox = sandbox,
        .limits = &start->limits,
        .report = report,
        .worker_fd = worker_fd,
        .monitor = MONITOR_LINK_NONE,
    };

    *report = (struct report){.kind = REPORT_ENDED};
    bool started = job_start(&watch, start, fds);
    /* We close our copies of the job's pipes. Otherwise the worker would not notice when the job
     * closed one. */
    fds_release(fds, JOB_FD_PLAN);
    fd_release(&fds[JOB_FD_FILES]);
    fd_release(&fds[JOB_FD_BUILT]);
    fd_release(&fds[JOB_FD_NOTE]);
    fd_release(&fds[JOB_FD_WARM]);

    while (started && !watch.is_over)
        watch_turn(&watch);
    pause_done(&watch.pause);
    monitor_link_finish(&watch.monitor);
    if (watch.terminal != NULL && !terminal_flush(watch.terminal, STOP_TIMEOUT_US / 1000))
        ending_note(&watch, ENDING_SANDBOX_DIED);
    terminal_free(TAKE_POINTER(watch.terminal));
    if (started && fds[JOB_FD_FETCHED] >= 0 && ending_leaves_files(report->outcome.ending))
        files_collect(&watch, fds);
    report->outcome.has_leftovers = sandbox->has_leftovers;
    fds_release(fds, JOB_FD_COUNT);
}
