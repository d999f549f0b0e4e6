#include "workers/launcher/usage/activity.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/file.h"
#include "workers/launcher/process/proc_text.h"
#include "workers/launcher/process/process_tree.h"
#include "workers/launcher/protocol/step.h"

#define SAMPLE_US 50000
/* A job that uses less than one part in this many of a processor counts as asleep. */
#define ASLEEP_SHARE 32
#define GROWTH_BYTES (4 * MIB)
#define THREADS_MAX 100000

/* A position in /proc/PID/stat, as proc(5) numbers them. */
#define STAT_CAUGHT_SIGNALS 34

static bool signal_is_in(uint64_t mask, int number)
{
    return (mask >> (number - 1) & 1) != 0;
}

static void thread_examine(const char *path, struct activity *activity)
{
    char text[1024] = "";

    file_peek(AT_FDCWD, path, text, sizeof(text));
    if (proc_stat_state(text) == 'R' || proc_stat_state(text) == 'D')
        activity->is_asleep = false;

    /* Some runtimes catch every signal, which says nothing about an alarm. */
    uint64_t caught = proc_stat_field(text, STAT_CAUGHT_SIGNALS);
    activity->has_alarm |= signal_is_in(caught, SIGALRM) && !signal_is_in(caught, SIGVTALRM);
}

/* On a busy host a job may get no processor time, and still not be asleep. */
static void threads_examine(pid_t init_pid, struct activity *activity)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list pids = process_tree_list(init_pid, arena);

    for (size_t i = 0; i < pids.count; i++) {
        char *folder = arena_format(arena, "/proc/%s/task", pids.items[i]);
        struct string_list threads = {0};

        folder_list(AT_FDCWD, folder, arena, THREADS_MAX, &threads.items, &threads.count);
        for (size_t j = 0; j < threads.count; j++)
            thread_examine(arena_format(arena, "%s/%s/stat", folder, threads.items[j]), activity);
    }
}

/* The report is sent only if that would not block, so that a stalled worker cannot stop the
 * executor from enforcing limits. */
static bool report_offer(int worker_fd, struct report *report)
{
    return poll(&(struct pollfd){.fd = worker_fd, .events = POLLOUT}, 1, 0) > 0 &&
           report_send(worker_fd, report) == 0;
}

static bool activity_has_changed(const struct activity_meter *meter,
                                 const struct activity *activity)
{
    return !meter->has_reported || activity->is_asleep != meter->reported.is_asleep ||
           activity->has_alarm != meter->reported.has_alarm ||
           activity->memory_peak_bytes >= meter->reported.memory_peak_bytes + MIB;
}

bool activity_check_growth(const struct activity_meter *meter, const struct usage *usage,
                           int worker_fd)
{
    struct report report = {.kind = REPORT_ACTIVITY, .activity = meter->reported};

    if (!meter->reported.is_asleep ||
        usage->memory_peak_bytes < meter->reported.memory_peak_bytes + GROWTH_BYTES)
        return false;
    report.activity.is_asleep = false;
    report.activity.is_paused = true;
    report.activity.memory_peak_bytes = usage->memory_peak_bytes;
    return report_offer(worker_fd, &report);
}

void activity_sample(struct activity_meter *meter, pid_t init_pid, const struct usage *usage,
                     int64_t now_us, int worker_fd)
{
    int64_t span_us = now_us - meter->sampled_us;
    int64_t used_us = usage->cpu_us - meter->cpu_us;
    struct report report = {.kind = REPORT_ACTIVITY};
    struct activity *activity = &report.activity;

    if (span_us < SAMPLE_US)
        return;
    meter->cpu_us = usage->cpu_us;
    if (TAKE(meter->sampled_us, now_us) == 0 || (used_us == 0 && meter->reported.is_asleep))
        return;

    activity->is_asleep = used_us * ASLEEP_SHARE < span_us;
    activity->memory_peak_bytes = usage->memory_peak_bytes;
    activity->has_alarm = meter->hides_alarm;
    threads_examine(init_pid, activity);
    if (activity_has_changed(meter, activity) && report_offer(worker_fd, &report)) {
        meter->reported = *activity;
        meter->has_reported = true;
    }
}
