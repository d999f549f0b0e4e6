#include "workers/launcher/gvisor/holding.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/disk/memory_image.h"
#include "workers/launcher/gvisor/holding_private.h"
#include "workers/launcher/gvisor/saving.h"
#include "workers/launcher/protocol/monitor_link.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/network.h"

/* Processes that belong to no job are checked this often. */
#define IDLE_TICK_MS 100

/* A frame may still be on its way when its job is released. */
static bool on_job_frame(void *context, enum frame_kind kind, uint32_t id, Bytes payload)
{
    const struct holding *holding = context;

    for (size_t i = 0; i < holding->job_count; i++)
        if (holding->jobs[i]->id == id && holding->jobs[i]->phase != JOB_IDLE)
            return job_take_frame(holding->jobs[i], kind, payload);
    return true;
}

static void loss_expect(struct holding *holding)
{
    holding->expects_loss = true;
    memory_image_expect_loss(holding->disk.folder_fd);
}

/* The reason for an earlier loss stays on the disk until a job that tells of it has ended. */
static void loss_follow(struct holding *holding, const struct job *ended)
{
    if (ended->order.tells_loss)
        memory_image_forget_loss(holding->disk.folder_fd);
    if (ended->report.outcome.has_leftovers || (ended->order.tells_loss && holding->expects_loss))
        loss_expect(holding);
}

/* The room that a write needs includes the writes that were admitted and have not finished. */
static void job_admit(struct holding *holding, struct job *job, struct order *start, int *fds)
{
    struct disk_amount wanted = {{(int64_t)start->write_bytes, start->write_bytes > 0}};

    for (size_t i = 0; start->write_bytes > 0 && i < holding->job_count; i++)
        if (holding->jobs[i]->phase != JOB_IDLE && holding->jobs[i]->order.writes_only_that)
            wanted.of[DISK_BYTES] += (int64_t)holding->jobs[i]->order.write_bytes;
    holding_check_disk(holding, &wanted);
    start->disk_status = (struct disk_status){
        .lacks_room = start->write_bytes > 0 && disk_exceeds(wanted, holding->disk.room),
        .forbids_writing = disk_watch_is_far_over(&holding->disk, DISK_BYTES),
    };
    if (start->disk_status.lacks_room)
        start->write_bytes = 0;
    if (start->is_background || start->session_key != 0)
        loss_expect(holding);
    holding->last_job_id = holding->last_job_id % JOB_ID_MAX + 1;
    job_start(job, holding->last_job_id, start, fds);
}

static void ready_report(const struct job *job)
{
    struct report ready = supervisor_ready_report(job->supervisor);

    report_send(job->worker_fd, &ready);
}

static void job_receive(struct holding *holding, struct job *job)
{
    struct order order = {0};
    int fds[JOB_FD_COUNT];

    if (packet_receive(job->worker_fd, &order, sizeof(order), fds, JOB_FD_COUNT) < 0) {
        fd_release(&job->worker_fd);
        order.kind = ORDER_STOP;
    }
    if (order.kind == ORDER_START && job->phase == JOB_IDLE)
        job_admit(holding, job, &order, fds);
    else
        job_obey(job, &order);
    fds_release(fds, JOB_FD_COUNT);
}

/* The disk is checked once more at a job's end, since it can pass the quota just before it exits.
 */
static void jobs_advance(struct holding *holding)
{
    for (size_t i = holding->job_count; i-- > 0;) {
        struct job *job = holding->jobs[i];
        bool was_busy = job->phase != JOB_IDLE;

        if (job->phase == JOB_ENDED) {
            loss_follow(holding, job);
            holding_check_disk(holding, &(struct disk_amount){0});
        }
        job_advance(job);
        holding->supervisor.has_processes |= was_busy && job->report.outcome.has_leftovers;
        if (was_busy && job->phase == JOB_IDLE && !holding->supervisor.is_lost)
            ready_report(job);
        if (job->phase == JOB_IDLE && job->worker_fd < 0) {
            holding->jobs[i] = holding->jobs[--holding->job_count];
            free(job);
        }
    }
}

/* The agent drops the output of leftover processes itself, so DRAIN needs no work. */
static void worker_receive(struct holding *holding)
{
    struct order order;
    AUTO_FD int fd = -1;

    if (packet_receive(holding->worker_fd, &order, sizeof(order), &fd, 1) < 0) {
        holding->worker_fd = -1;
    } else if (order.kind == ORDER_SAVE) {
        holding->wants_save = true;
        holding->worker_fd = -1;
    } else if (order.kind == ORDER_EXECUTOR && holding->job_count < COUNT_OF(holding->jobs)) {
        struct job *job = holding->jobs[holding->job_count++] = memory_new(sizeof(*job));

        *job = (struct job){&holding->supervisor, TAKE_FD(fd)};
        ready_report(job);
    }
}

size_t holding_fill_waited(const struct holding *holding, struct pollfd *waited)
{
    waited[WAITED_WORKER] = (struct pollfd){holding->worker_fd, POLLIN};
    waited[WAITED_ARCHIVER] = (struct pollfd){holding->archiver_fd, POLLIN};
    waited[WAITED_SUSPENSION] = (struct pollfd){holding->suspension_fd, POLLIN};
    for (size_t i = 0; i < holding->job_count; i++)
        waited[WAITED_FIXED_COUNT + i] = (struct pollfd){holding->jobs[i]->worker_fd, POLLIN};
    return WAITED_FIXED_COUNT + holding->job_count;
}

static int timeout_choose(const struct holding *holding)
{
    int timeout_ms = holding->supervisor.has_processes ? IDLE_TICK_MS : INT32_MAX;

    for (size_t i = 0; i < holding->job_count; i++)
        if (holding->jobs[i]->phase != JOB_IDLE)
            timeout_ms = MIN(timeout_ms, job_timeout_ms(holding->jobs[i]));
    if (timeout_ms == INT32_MAX)
        return -1;
    return (int)MIN(timeout_ms, MAX(holding->next_disk_check_ms - clock_steady_ms(), 0));
}

/* The worker orders a save before it cancels the jobs, so its own socket is looked at last, and
 * obeyed first. */
static void holding_turn(struct holding *holding)
{
    struct pollfd waited[WAITED_FIXED_COUNT + COUNT_OF(holding->jobs)];
    size_t job_count = holding->job_count;

    supervisor_turn(&holding->supervisor, waited, holding_fill_waited(holding, waited),
                    timeout_choose(holding));
    while (holding->worker_fd >= 0 && fd_await_readable(holding->worker_fd, 0))
        worker_receive(holding);
    if (holding->worker_fd < 0)
        return;

    if (waited[WAITED_SUSPENSION].revents != 0)
        fd_release(&holding->suspension_fd);
    if (waited[WAITED_ARCHIVER].revents != 0)
        holding_serve_archiver(holding);
    holding_settle(holding);
    for (size_t i = 0; i < job_count; i++)
        if (waited[WAITED_FIXED_COUNT + i].revents != 0)
            job_receive(holding, holding->jobs[i]);
    if (clock_steady_ms() >= holding->next_disk_check_ms)
        holding_check_disk(holding, NULL);
    if (clock_steady_ms() >= holding->next_memory_check_ms)
        holding_check_memory(holding);
    jobs_advance(holding);
}

/* The lock lasts until we exit. */
static int predecessor_await(void *context)
{
    int fd = -1;
    int status = memory_image_lock(((struct holding *)context)->disk.folder_fd, &fd);

    return status < 0 ? status : errno_status(fchmod(fd, ACCESSPERMS));
}

static int archiver_listen(void *context)
{
    struct holding *holding = context;

    return monitor_listen(holding->disk.folder_fd, &holding->archiver_fd);
}

static int network_open(void *context)
{
    const struct holding *holding = context;
    int status = network_raise_loopback();

    return status < 0 ? status : network_open_ports(holding->hold->ports, holding->worker_fd);
}

static int proc_open(void *context)
{
    struct disk_watch *disk = &((struct holding *)context)->disk;

    /* runsc keeps the image that it was restored from open, long after that has been deleted. */
    disk->skips_own_files = true;
    disk->proc_fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return errno_status(disk->proc_fd);
}

static const struct step steps[] = {
    {"wait for the sandbox's last run", predecessor_await},
    {"watch the sandbox's disk", archiver_listen},
    {"open the sandbox's network", network_open},
    {"open /proc", proc_open},
    {0},
};

static void loss_note(struct holding *holding)
{
    struct runsc *runsc = &holding->supervisor.runsc;
    struct usage usage = {0};
    struct failure failure;

    if (!memory_image_expects_loss(holding->disk.folder_fd))
        return;
    cgroup_leaf_measure(&runsc->cgroup, &usage);
    if (usage.hit_memory_limit)
        failure_note_gvisor(&failure, "the sandbox ran out of memory");
    else
        runsc_explain(runsc, &failure);
    saving_note_loss(holding->disk.folder_fd, &failure);
}

/* This is sent at intervals while the sandbox has work, and once more when that ends. The limits
 * must be held even while the worker does not read, so it never blocks. */
static void footprint_send(struct holding *holding)
{
    if (clock_steady_ms() < holding->next_footprint_ms && timeout_choose(holding) >= 0)
        return;

    struct report report = {REPORT_FOOTPRINT,
                            .footprint = {runsc_guest_bytes(&holding->supervisor.runsc),
                                          (uint64_t)holding->disk.used.of[DISK_BYTES]}};
    holding->next_footprint_ms = clock_steady_ms() + SECOND_MS;
    if (poll(&(struct pollfd){holding->worker_fd, POLLOUT}, 1, 0) > 0)
        report_send(holding->worker_fd, &report);
}

static void holding_run(struct holding *holding)
{
    struct supervisor *supervisor = &holding->supervisor;

    disk_watch_accept(&holding->disk);
    holding_settle(holding);
    while (holding->worker_fd >= 0 && !supervisor->is_lost) {
        footprint_send(holding);
        holding_turn(holding);
    }
    if (supervisor->is_lost) {
        loss_note(holding);
        jobs_advance(holding);
    } else if (holding->wants_save) {
        saving_stop(supervisor, &holding->disk);
    }
}

void holding_serve(const struct host *host, const struct order *hold, int worker_fd, int folder_fd)
{
    struct holding holding = {
        .hold = hold,
        .disk = {folder_fd, -1, hold->disk_parameters, {holding_freeze, &holding}},
        .worker_fd = worker_fd,
        .archiver_fd = -1,
        .suspension_fd = -1,
    };
    struct report report = {.kind = REPORT_FAILED};

    supervisor_init(&holding.supervisor, host, hold, on_job_frame, &holding);
    holding.supervisor.ports = hold->ports;
    if (steps_perform(steps, &holding, &report.failure) == 0 &&
        saving_start(&holding.supervisor, folder_fd, &report) == 0 &&
        failure_note(&report.failure, holding_set_limits(&holding), "set the sandbox's limits",
                     NULL) < 0)
        report.kind = REPORT_FAILED;
    if (report_send(worker_fd, &report) == 0 && report.kind == REPORT_READY)
        holding_run(&holding);

    supervisor_done(&holding.supervisor);
    disk_watch_accept(&holding.disk);
    unlinkat(folder_fd, MONITOR_SOCKET_NAME, 0);
    _exit(EXIT_SUCCESS);
}
