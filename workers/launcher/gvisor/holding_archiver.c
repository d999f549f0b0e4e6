/* Pauses a held gVisor sandbox for its checkpoints and forks, and saves its memory for them. */
#include <sys/socket.h>

#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/disk/memory_image.h"
#include "workers/launcher/gvisor/holding_private.h"
#include "workers/launcher/gvisor/saving.h"
#include "workers/launcher/protocol/monitor_link.h"

/* After a fork, a sandbox that has no job waits this long for the next fork. */
#define NEXT_FORK_MS 1000

/* Saving ends the kernel, so it is restored while the archiver works. No job is charged for the
 * processor time that this takes. */
static void kernel_continue(struct holding *holding)
{
    struct supervisor *supervisor = &holding->supervisor;
    struct failure failure;
    struct usage usage = {0};

    if (supervisor_start(supervisor, START_CONTINUED, &failure) < 0)
        saving_note_loss(holding->disk.folder_fd, &failure);
    cgroup_leaf_measure(&supervisor->runsc.cgroup, &usage);
    for (size_t i = 0; i < holding->job_count; i++) {
        struct job *job = holding->jobs[i];

        job->cpu_before_us += usage.cpu_us - job->usage.cpu_us;
        job->sampled_cpu_us = job->usage.cpu_us = usage.cpu_us;
    }
}

/* Returns the socket of an archiver that waits for the sandbox to be paused, or -1. */
static int archiver_accept(struct holding *holding, enum monitor_purpose *ret_purpose)
{
    AUTO_FD int fd = accept4(holding->archiver_fd, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0 || packet_receive(fd, ret_purpose, sizeof(*ret_purpose), NULL, 0) < 0)
        return -1;
    if (*ret_purpose != MONITOR_SUSPENDING)
        return TAKE_FD(fd);
    fd_release(&holding->suspension_fd);
    holding->suspension_fd = TAKE_FD(fd);
    return -1;
}

static void pause_announce(int archiver_fd)
{
    packet_send(archiver_fd, &(struct monitor_notice){NOTICE_PAUSED}, sizeof(struct monitor_notice),
                NULL, 0);
}

static bool has_work(const struct holding *holding)
{
    for (size_t i = 0; i < holding->job_count; i++)
        if (holding->jobs[i]->phase != JOB_IDLE)
            return true;
    return false;
}

/* Forks often come several at a time. Until the kernel has been restored they can all share one
 * image, so that is put off while nothing else wants the sandbox. This takes the first archiver's
 * socket, and returns that of one which is still at work, or -1. */
static int forks_serve(struct holding *holding, int fd)
{
    enum monitor_purpose purpose = MONITOR_FORKING;
    struct pollfd waited[WAITED_FIXED_COUNT + COUNT_OF(holding->jobs)];

    while (fd >= 0 && purpose == MONITOR_FORKING) {
        fd_await_readable(fd, -1);
        fd_release(&fd);
        if (poll(waited, holding_fill_waited(holding, waited), NEXT_FORK_MS) == 1 &&
            waited[WAITED_ARCHIVER].revents != 0)
            fd = archiver_accept(holding, &purpose);
        if (fd >= 0)
            pause_announce(fd);
    }
    return fd;
}

void holding_serve_archiver(struct holding *holding)
{
    struct supervisor *supervisor = &holding->supervisor;
    enum monitor_purpose purpose = MONITOR_ARCHIVING;
    AUTO_FD int fd = archiver_accept(holding, &purpose);

    if (fd < 0)
        return;
    holding_freeze(holding);

    bool has_image = purpose != MONITOR_ARCHIVING && saving_stage(supervisor, &holding->disk);
    pause_announce(fd);
    if (has_image && purpose == MONITOR_FORKING && !has_work(holding))
        fd = forks_serve(holding, fd);
    if (has_image)
        kernel_continue(holding);
    if (fd >= 0)
        fd_await_readable(fd, -1);
    memory_image_unstage(holding->disk.folder_fd);
    if (!supervisor->is_lost)
        supervisor->is_lost = holding_set_limits(holding) < 0;
}
