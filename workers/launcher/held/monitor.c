#include "workers/launcher/held/monitor.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/disk/disk_watch.h"
#include "workers/launcher/disk/memory_image.h"
#include "workers/launcher/held/processes.h"
#include "workers/launcher/protocol/monitor_link.h"
#include "workers/launcher/protocol/step.h"

#define JOBS_MAX (2 * HELD_EXECUTORS_MAX)
/* While the sandbox has no job, the monitor checks this often whether it still has processes. */
#define IDLE_CHECK_MS 2000
#define FOOTPRINT_INTERVAL_MS 2000
/* If a sandbox grows past its quota this many times without getting back under it, all its
 * processes are killed. */
#define VIOLATIONS_MAX 3
/* When the disk's reserve is being used, a running process that has written this much is taken to
 * be the cause. */
#define HEAVY_WRITER_BYTES (16 * MIB)

/* These are the positions in the poll array. The jobs' links come after them, oldest first. */
enum {
    WAITED_HELD_INIT,
    WAITED_REQUESTS,
    WAITED_ARCHIVER,
    WAITED_SUSPENSION,
    WAITED_FIXED_COUNT
};

struct monitor {
    pid_t held_init_pid;
    struct disk_watch disk;
    struct pollfd waited[WAITED_FIXED_COUNT + JOBS_MAX];
    struct monitor_request jobs[JOBS_MAX];
    size_t job_count;
    int64_t idle_check_ms; /* 0 while the sandbox is known to have no work. */
    unsigned violations;

    struct arena *walk_arena;
    struct processes at_walk; /* The processes at the latest walk of the files. */
    /* A list is made just after its walk, so it can count a write that only the next walk finds. */
    struct arena *earlier_walk_arena;
    struct processes at_earlier_walk;
    /* The disk watch's `next_walk_ms` after that walk. A change in it shows that there was
     * another. */
    int64_t noted_walk_ms;

    struct arena *pause_arena;     /* NULL unless the sandbox is paused. */
    struct processes before_pause; /* The processes as they were just before the pause. */
    struct string_list stopped;

    struct arena *suspension_arena; /* NULL unless the sandbox is suspended. */
    struct string_list suspended;
};

static void notice_send(int fd, struct monitor_notice notice)
{
    notice.at_us = clock_steady_us();
    packet_send(fd, &notice, sizeof(notice), NULL, 0);
}

static void jobs_notify(const struct monitor *monitor, struct monitor_notice notice,
                        pid_t executor_pid)
{
    for (size_t i = 0; i < monitor->job_count; i++)
        if (executor_pid == 0 || monitor->jobs[i].executor_pid == executor_pid)
            notice_send(monitor->waited[WAITED_FIXED_COUNT + i].fd, notice);
}

static void sandbox_pause(void *context)
{
    struct monitor *monitor = context;

    if (monitor->pause_arena != NULL || monitor->disk.proc_fd < 0)
        return;
    monitor->pause_arena = arena_new();
    monitor->before_pause = processes_list(monitor->disk.proc_fd, monitor->pause_arena);
    jobs_notify(monitor, (struct monitor_notice){NOTICE_PAUSED}, 0);
    processes_pause(monitor->disk.proc_fd, &monitor->stopped, monitor->pause_arena);
}

static void sandbox_continue(struct monitor *monitor)
{
    if (monitor->pause_arena == NULL)
        return;
    processes_continue(monitor->disk.proc_fd, &monitor->stopped);
    jobs_notify(monitor, (struct monitor_notice){NOTICE_CONTINUED}, 0);
    monitor->stopped = (struct string_list){0};
    arena_free(TAKE_POINTER(monitor->pause_arena));
}

/* Kills the process tree under `root_pid`, and returns whether it did. A file operation whose room
 * was checked before it began is spared, because killing it could leave part of a file. */
static bool writer_tree_kill(const struct monitor *monitor, pid_t root_pid)
{
    for (size_t i = 0; i < monitor->job_count; i++)
        if (monitor->jobs[i].executor_pid == root_pid && monitor->jobs[i].writes_only_that)
            return false;
    jobs_notify(monitor, (struct monitor_notice){NOTICE_OVER_QUOTA}, root_pid);
    processes_kill(monitor->disk.proc_fd, root_pid);
    return true;
}

/* Kills the running processes that have written at least that much. Returns whether there were
 * any. */
static bool active_kill(const struct monitor *monitor, const struct processes *processes,
                        int64_t written_bytes)
{
    bool has_killed = false;

    for (const struct process *at = processes->items; at < processes->items + processes->count;
         at++)
        if (!at->is_ours && at->is_active &&
            process_written_bytes(monitor->disk.proc_fd, at) >= written_bytes)
            has_killed |= writer_tree_kill(monitor, at->root_pid);
    return has_killed;
}

static void all_kill(const struct monitor *monitor, const struct processes *processes)
{
    for (size_t i = 0; i < processes->count; i++)
        if (processes->items[i].depth == 1)
            writer_tree_kill(monitor, processes->items[i].pid);
}

/* Kills whatever most likely passed the quota. It tries, in order: the running processes, the job
 * that has just ended, the heaviest writer of the last two walks, and the newest job. So an
 * idle server is spared. If some process is known to be writing, a running one that has never
 * written to the disk is spared too. */
static void likeliest_writer_kill(const struct monitor *monitor, const struct processes *processes,
                                  pid_t ended_executor_pid)
{
    const struct process *writer = processes_find_writer(processes, &monitor->at_earlier_walk);

    if (active_kill(monitor, processes, writer != NULL ? 1 : 0))
        return;
    if (ended_executor_pid != 0)
        writer_tree_kill(monitor, ended_executor_pid);
    else if (writer != NULL)
        writer_tree_kill(monitor, writer->root_pid);
    else if (monitor->job_count > 0)
        writer_tree_kill(monitor, monitor->jobs[monitor->job_count - 1].executor_pid);
    else
        all_kill(monitor, processes);
}

static void violation_handle(struct monitor *monitor, enum disk_finding finding,
                             pid_t ended_executor_pid)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct processes processes = monitor->pause_arena != NULL
                                     ? monitor->before_pause
                                     : processes_list(monitor->disk.proc_fd, arena);

    if (finding == DISK_RESERVE_FALLING)
        active_kill(monitor, &processes, HEAVY_WRITER_BYTES);
    else if (++monitor->violations >= VIOLATIONS_MAX)
        all_kill(monitor, &processes);
    else
        likeliest_writer_kill(monitor, &processes, ended_executor_pid);
}

static void walk_note(struct monitor *monitor)
{
    if (TAKE(monitor->noted_walk_ms, monitor->disk.next_walk_ms) == monitor->disk.next_walk_ms)
        return;
    arena_free(TAKE(monitor->earlier_walk_arena, monitor->walk_arena));
    monitor->at_earlier_walk = monitor->at_walk;
    monitor->walk_arena = arena_new();
    monitor->at_walk = processes_list(monitor->disk.proc_fd, monitor->walk_arena);
}

/* `ended_executor_pid` is 0 unless a job has just ended. */
static void finding_enforce(struct monitor *monitor, enum disk_finding finding,
                            pid_t ended_executor_pid)
{
    if (finding != DISK_WITHIN_QUOTA)
        violation_handle(monitor, finding, ended_executor_pid);
    if (finding == DISK_OVER_QUOTA)
        disk_watch_accept(&monitor->disk);
    if (!disk_exceeds((struct disk_amount){0}, monitor->disk.room))
        monitor->violations = 0;
    walk_note(monitor);
    sandbox_continue(monitor);
}

/* Returns the room that a new write needs, together with the writes that were admitted and have not
 * finished. */
static struct disk_amount room_wanted(const struct monitor *monitor, uint64_t write_bytes)
{
    struct disk_amount wanted = {{(int64_t)write_bytes, write_bytes > 0}};

    for (size_t i = 0; write_bytes > 0 && i < monitor->job_count; i++)
        if (monitor->jobs[i].writes_only_that)
            wanted.of[DISK_BYTES] += (int64_t)monitor->jobs[i].write_bytes;
    return wanted;
}

/* This is called at the first request. By then the init process has mounted its /proc, and no job
 * has run that could tamper with it. */
static int proc_open(struct monitor *monitor)
{
    AUTO_FREE char *path = string_format("/proc/%d/root/proc", monitor->held_init_pid);

    if (monitor->disk.proc_fd < 0)
        monitor->disk.proc_fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return errno_status(monitor->disk.proc_fd);
}

static void job_begin(struct monitor *monitor)
{
    struct monitor_notice start = {NOTICE_START};
    struct monitor_request request;
    AUTO_FD int fd = -1;

    if (packet_receive(monitor->waited[WAITED_REQUESTS].fd, &request, sizeof(request), &fd, 1) < 0)
        monitor->waited[WAITED_REQUESTS].fd = -1;
    if (fd < 0 || monitor->job_count == JOBS_MAX || proc_open(monitor) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return;

    struct disk_amount wanted = room_wanted(monitor, request.write_bytes);
    finding_enforce(monitor, disk_watch_check(&monitor->disk, &wanted), 0);
    start.disk = (struct disk_status){
        .lacks_room = request.write_bytes > 0 && disk_exceeds(wanted, monitor->disk.room),
        .forbids_writing = disk_watch_is_far_over(&monitor->disk, DISK_BYTES),
        .forbids_creating = disk_watch_is_far_over(&monitor->disk, DISK_INODES),
    };
    notice_send(fd, start);
    if (start.disk.lacks_room)
        request.write_bytes = 0;
    monitor->jobs[monitor->job_count] = request;
    monitor->waited[WAITED_FIXED_COUNT + monitor->job_count++] =
        (struct pollfd){TAKE_FD(fd), POLLIN};
}

static void job_end(struct monitor *monitor, size_t position)
{
    struct pollfd *links = monitor->waited + WAITED_FIXED_COUNT;

    finding_enforce(monitor, disk_watch_check(&monitor->disk, &(struct disk_amount){0}),
                    monitor->jobs[position].executor_pid);
    close(links[position].fd);
    for (monitor->job_count--; position < monitor->job_count; position++) {
        links[position] = links[position + 1];
        monitor->jobs[position] = monitor->jobs[position + 1];
    }
    monitor->idle_check_ms = clock_steady_ms() + IDLE_CHECK_MS;
}

static void suspension_end(struct monitor *monitor)
{
    if (monitor->suspended.count > 0)
        processes_continue(monitor->disk.proc_fd, &monitor->suspended);
    monitor->suspended = (struct string_list){0};
    arena_free(TAKE_POINTER(monitor->suspension_arena));
    fd_release(&monitor->waited[WAITED_SUSPENSION].fd);
}

/* Takes the descriptor. A process can wake itself with a timer, so the disk is still watched. */
static void suspension_begin(struct monitor *monitor, int fd)
{
    suspension_end(monitor);
    monitor->waited[WAITED_SUSPENSION].fd = fd;
    monitor->suspension_arena = arena_new();
    if (monitor->disk.proc_fd >= 0)
        processes_pause(monitor->disk.proc_fd, &monitor->suspended, monitor->suspension_arena);
}

/* Keeps the sandbox paused until the archiver hangs up. No job starts meanwhile, because no request
 * is answered. */
static void archiver_serve(struct monitor *monitor)
{
    AUTO_FD int fd = accept4(monitor->waited[WAITED_ARCHIVER].fd, NULL, NULL, SOCK_CLOEXEC);
    enum monitor_purpose purpose;

    if (fd < 0 || packet_receive(fd, &purpose, sizeof(purpose), NULL, 0) < 0)
        return;
    if (purpose == MONITOR_SUSPENDING) {
        suspension_begin(monitor, TAKE_FD(fd));
        return;
    }
    sandbox_pause(monitor);
    notice_send(fd, (struct monitor_notice){NOTICE_PAUSED});
    poll((struct pollfd[]){{fd, POLLIN}, monitor->waited[WAITED_HELD_INIT]}, 2, -1);
    sandbox_continue(monitor);
}

/* Once nothing is left that could write, the sandbox's size is recorded and the checks stop. */
static void idleness_check(struct monitor *monitor)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct processes processes = processes_list(monitor->disk.proc_fd, arena);

    monitor->idle_check_ms = clock_steady_ms() + IDLE_CHECK_MS;
    if (processes_have_work(&processes))
        return;
    monitor->idle_check_ms = 0;
    if (clock_steady_ms() >= monitor->disk.next_walk_ms ||
        monitor->disk.taken.of[DISK_BYTES] > (int64_t)MIB)
        finding_enforce(monitor, disk_watch_measure(&monitor->disk), 0);
}

static bool monitor_has_work(const struct monitor *monitor)
{
    return monitor->job_count > 0 || monitor->idle_check_ms != 0;
}

static void monitor_turn(struct monitor *monitor)
{
    bool has_work = monitor_has_work(monitor);
    int ready_count = poll(monitor->waited, WAITED_FIXED_COUNT + monitor->job_count,
                           has_work ? disk_watch_interval_ms(&monitor->disk) : -1);

    for (size_t i = monitor->job_count; i-- > 0;)
        if (monitor->waited[WAITED_FIXED_COUNT + i].revents != 0)
            job_end(monitor, i);
    if (monitor->waited[WAITED_SUSPENSION].revents != 0)
        suspension_end(monitor);
    if (monitor->waited[WAITED_REQUESTS].revents != 0)
        job_begin(monitor);
    if (monitor->waited[WAITED_ARCHIVER].revents != 0)
        archiver_serve(monitor);
    if (ready_count == 0)
        finding_enforce(monitor, disk_watch_check(&monitor->disk, NULL), 0);
    if (has_work && monitor->job_count == 0 && clock_steady_ms() >= monitor->idle_check_ms)
        idleness_check(monitor);
}

static void footprint_send(const struct monitor *monitor, int worker_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct report report = {.kind = REPORT_FOOTPRINT};

    if (monitor->disk.proc_fd >= 0) {
        struct processes processes = processes_list(monitor->disk.proc_fd, arena);

        report.footprint.memory_bytes = processes_memory_bytes(monitor->disk.proc_fd, &processes);
    }
    report.footprint.disk_bytes = (uint64_t)monitor->disk.used.of[DISK_BYTES];
    /* The disk must be watched even while the worker does not read. */
    if (poll(&(struct pollfd){worker_fd, POLLOUT}, 1, 0) > 0)
        report_send(worker_fd, &report);
}

/* The footprint is sent at intervals while the sandbox has work, and once more when that ends. */
void monitor_serve(struct monitor *monitor, int worker_fd)
{
    int64_t footprint_due_ms = 0;

    while (monitor->waited[WAITED_HELD_INIT].revents == 0) {
        if (!monitor_has_work(monitor) || clock_steady_ms() >= footprint_due_ms) {
            footprint_send(monitor, worker_fd);
            footprint_due_ms = clock_steady_ms() + FOOTPRINT_INTERVAL_MS;
        }
        monitor_turn(monitor);
    }
}

/* A job may have made its files unreadable. Without root, entering the init process's user
 * namespace lets us measure them anyway. */
static int rights_gain(pid_t held_init_pid)
{
    if (geteuid() == 0)
        return 0;

    AUTO_FREE char *path = string_format("/proc/%d/ns/user", held_init_pid);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return errno_status(fd < 0 ? fd : setns(fd, CLONE_NEWUSER));
}

int monitor_new(pid_t held_init_pid, int folder_fd, int requests_fd,
                const struct disk_parameters *parameters, struct monitor **ret_monitor)
{
    struct monitor *monitor = memory_new(sizeof(*monitor));
    int held_init_fd = (int)syscall(SYS_pidfd_open, held_init_pid, 0);
    int status = errno_status(held_init_fd);
    AUTO_FD int memory_lock_fd = -1;

    disk_watch_raise_priority(getpid());
    monitor->held_init_pid = held_init_pid;
    monitor->disk = (struct disk_watch){folder_fd, -1, *parameters, {sandbox_pause, monitor}};
    monitor->waited[WAITED_HELD_INIT] = (struct pollfd){held_init_fd, POLLIN};
    monitor->waited[WAITED_REQUESTS] = (struct pollfd){requests_fd, POLLIN};
    monitor->waited[WAITED_ARCHIVER] = (struct pollfd){-1, POLLIN};
    monitor->waited[WAITED_SUSPENSION] = (struct pollfd){-1, POLLIN};
    if (status == 0)
        status = rights_gain(held_init_pid);
    if (status == 0)
        status = memory_image_lock(folder_fd, &memory_lock_fd);
    if (status == 0)
        status = monitor_listen(folder_fd, &monitor->waited[WAITED_ARCHIVER].fd);
    /* The sandbox may have run under gVisor before, and its files are about to change. */
    memory_image_unstage(folder_fd);
    if (status == 0)
        status = memory_image_remove(folder_fd, MEMORY_STOPPED_PATH);
    if (status < 0) {
        monitor_free(monitor);
        return status;
    }
    disk_watch_accept(&monitor->disk);
    monitor->noted_walk_ms = monitor->disk.next_walk_ms;
    *ret_monitor = monitor;
    return 0;
}

void monitor_free(struct monitor *monitor)
{
    if (monitor == NULL)
        return;
    unlinkat(monitor->disk.folder_fd, MONITOR_SOCKET_NAME, 0);
    fd_release(&monitor->waited[WAITED_HELD_INIT].fd);
    fd_release(&monitor->waited[WAITED_ARCHIVER].fd);
    suspension_end(monitor);
    fd_release(&monitor->disk.proc_fd);
    for (size_t i = 0; i < monitor->job_count; i++)
        close(monitor->waited[WAITED_FIXED_COUNT + i].fd);
    arena_free(monitor->walk_arena);
    arena_free(monitor->earlier_walk_arena);
    free(monitor);
}
