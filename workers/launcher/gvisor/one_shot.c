#include "workers/launcher/gvisor/one_shot.h"

#include <sched.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/gvisor/job.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/network.h"

#define RESTART_PAUSE_MS 1000
#define JOB_ID 1
/* gVisor's kernel grows by about this much as soon as it runs any program. */
#define KERNEL_GROWTH_BYTES (8 * MIB)

struct one_shot {
    struct supervisor supervisor;
    struct job job;
    struct network network;
};

static bool on_job_frame(void *context, enum frame_kind kind, uint32_t id, Bytes payload)
{
    struct job *job = context;

    return job->phase != JOB_IDLE && job_take_frame(job, kind, payload);
}

/* The job is not charged for the idle kernel, or for the copy of its input. */
static int limits_set(struct runsc *runsc, const struct job_limits *limits, int stdin_fd,
                      uint64_t *ret_before_bytes)
{
    struct stat input = {0};

    fstat(stdin_fd, &input);
    cgroup_file_read(&runsc->cgroup.files, CGROUP_MEMORY_NOW, "", ret_before_bytes);
    *ret_before_bytes += (uint64_t)input.st_size;

    int status = runsc_limit(runsc,
                             runsc_memory_bytes(runsc) + KERNEL_GROWTH_BYTES +
                                 (uint64_t)input.st_size + limits->memory_bytes,
                             limits->tasks, limits->cpus);
    if (status == 0)
        status = scratch_limit(&runsc->scratch, limits, runsc->host->memory_bytes);
    return status < 0 ? status : cgroup_leaf_start_meters(&runsc->cgroup);
}

static void job_follow(struct job *job)
{
    struct order order;

    while (job->phase != JOB_IDLE) {
        struct pollfd waited = {job->worker_fd, POLLIN};

        supervisor_turn(job->supervisor, &waited, 1, job_timeout_ms(job));
        if (waited.revents != 0 && packet_receive(waited.fd, &order, sizeof(order), NULL, 0) < 0)
            return;
        if (waited.revents != 0)
            job_obey(job, &order);
        job_advance(job);
    }
}

static int job_run(struct job *job, const struct order *start, int fds[JOB_FD_COUNT])
{
    struct report failed = {REPORT_ENDED, .outcome.ending = ENDING_SETUP_FAILED};
    uint64_t before_bytes = 0;

    if (failure_note(
            &failed.failure,
            limits_set(&job->supervisor->runsc, &start->limits, fds[JOB_FD_STDIN], &before_bytes),
            "set the job's limits", NULL) < 0 ||
        failure_note(&failed.failure, network_open_ports(start->ports, job->worker_fd),
                     "open the job's way out", NULL) < 0) {
        fds_release(fds, JOB_FD_COUNT);
        return report_send(job->worker_fd, &failed);
    }
    job_start(job, JOB_ID, start, fds);
    job->memory_before_bytes = before_bytes;
    job->supervisor->ports = job->order.ports;
    job_follow(job);
    /* We yield the processor, so that the worker does not wait for the teardown. */
    sched_yield();
    return job->phase == JOB_IDLE ? 0 : -EPIPE;
}

/* Orders for a job that has already ended may still be on their way, and are dropped here. */
static int job_serve(struct job *job)
{
    struct report ready = supervisor_ready_report(job->supervisor);
    struct order start = {ORDER_STOP};
    int fds[JOB_FD_COUNT] = {0};
    int status = report_send(job->worker_fd, &ready);

    while (status == 0 && start.kind != ORDER_START)
        status = packet_receive(job->worker_fd, &start, sizeof(start), fds, JOB_FD_COUNT);
    return status < 0 ? status : job_run(job, &start, fds);
}

/* The failure may be temporary, so we try again after a pause. Only a hang-up ends it early. */
static int failure_serve(int worker_fd, struct report *report)
{
    int status = report_send(worker_fd, report);

    poll(&(struct pollfd){.fd = worker_fd}, 1, RESTART_PAUSE_MS);
    return status;
}

void one_shot_serve(const struct host *host, int worker_fd)
{
    struct one_shot one_shot = {.job = {&one_shot.supervisor, worker_fd}};
    struct supervisor *supervisor = &one_shot.supervisor;
    struct report failed = {.kind = REPORT_FAILED};
    int status = 0;

    supervisor_init(supervisor, host, NULL, on_job_frame, &one_shot.job);
    while (status == 0 && poll(&(struct pollfd){.fd = worker_fd}, 1, 0) == 0) {
        supervisor->ports = NULL;
        if (failure_note(&failed.failure, network_refresh(&one_shot.network),
                         "make a network namespace", NULL) == 0 &&
            supervisor_start(supervisor, START_NEW, &failed.failure) == 0)
            status = job_serve(&one_shot.job);
        else
            status = failure_serve(worker_fd, &failed);
        supervisor_stop(supervisor);
    }
    supervisor_done(supervisor);
    _exit(EXIT_SUCCESS);
}
