#include "workers/launcher/held/keeper.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"
#include "workers/launcher/census.h"
#include "workers/launcher/family.h"
#include "workers/launcher/image/layer.h"
#include "workers/launcher/inside/confine.h"
#include "workers/launcher/kernel_memory.h"
#include "workers/launcher/lane.h"
#include "workers/launcher/network.h"
#include "workers/launcher/root.h"
#include "workers/launcher/scratch.h"
#include "workers/launcher/step.h"

/* Past this many, a leftover process finds its output closed. */
#define DRAINS_MAX 2048
#define DRAIN_BYTES (64 * KIB)
#define CENSUS_INTERVAL_MS 250

/* What it waits for. The rest are drains. */
enum {
    WAITED_WORKER,
    WAITED_CHILDREN,
    WAITED_FIXED_COUNT
};

struct keeper {
    const struct host *host;
    const struct order *hold;
    struct pollfd waited[WAITED_FIXED_COUNT + DRAINS_MAX];
    size_t waited_count;
    pid_t lane_pids[HELD_LANES_MAX * 2]; /* Lanes that were let go may not have ended yet. */
    size_t lane_count;
    int64_t census_ms;
    bool was_over_limit;
};

static int scratch_cover(void *context)
{
    const struct keeper *keeper = context;
    struct scratch scratch;
    int status = scratch_init(&scratch, user_map_inner_id(&keeper->host->users), false);

    if (status == 0)
        status = scratch_limit(&scratch, keeper->hold->limits.disk_bytes);
    if (status == 0)
        status = scratch_attach(&scratch);
    scratch_done(&scratch);
    return status < 0 || keeper->host->layout->image == NULL ? status : layer_enter();
}

static int folders_attach(void *context)
{
    return grafts_keep_in_view(((struct keeper *)context)->host->layout, scratch_cover, context);
}

static int image_attach_as_its_root(void *context)
{
    int status = user_assume(((struct keeper *)context)->host);

    return status < 0 ? status : folders_attach(context);
}

/* The keeper stays the user that it is, so a child does it, in their one mount namespace. */
static int image_attach(void *context)
{
    return child_run(image_attach_as_its_root, context);
}

static int users_make(void *context)
{
    const struct host *host = ((struct keeper *)context)->host;

    return user_map_make_for_jobs(&host->users, &host->holding->users_fd);
}

static int network_open(void *context)
{
    const struct keeper *keeper = context;
    int status = network_raise_loopback();

    return status < 0 ? status
                      : network_open_ports(keeper->hold->ports, keeper->waited[WAITED_WORKER].fd);
}

static int rights_restrict(void *context)
{
    return confine_keeper(((struct keeper *)context)->host);
}

static int children_listen(void *context)
{
    struct pollfd *waited = &((struct keeper *)context)->waited[WAITED_CHILDREN];

    *waited = (struct pollfd){family_listen(), POLLIN};
    return errno_status(waited->fd);
}

static const struct step plain_steps[] = {
    {"mount the writable folders", folders_attach},
    {0},
};

static const struct step image_steps[] = {
    {"make the image's user namespace", users_make},
    {"mount the image", image_attach},
    {0},
};

static const struct step last_steps[] = {
    {"set the out-of-memory score", oom_volunteer},
    {"mount the sandbox's /proc", root_cover_proc},
    {"set the host name", root_name_host},
    {"open the sandbox's network", network_open},
    {"confine the sandbox", rights_restrict},
    {"listen for children", children_listen},
    {0},
};

static void lane_add(struct keeper *keeper, int lane_fd)
{
    pid_t pid = keeper->lane_count < COUNT_OF(keeper->lane_pids) ? fork() : -1;

    if (pid == 0) {
        for (size_t i = 0; i < keeper->waited_count; i++)
            close(keeper->waited[i].fd);
        lane_serve(keeper->host, (unsigned)keeper->lane_count, lane_fd);
    }
    if (pid > 0)
        keeper->lane_pids[keeper->lane_count++] = pid;
}

/* Returns false if the worker has hung up. */
static bool worker_hear(struct keeper *keeper)
{
    struct order order;
    AUTO_FD int fd = -1;

    if (packet_receive(keeper->waited[WAITED_WORKER].fd, &order, sizeof(order), &fd, 1) < 0)
        return false;

    if (order.kind == ORDER_LANE)
        lane_add(keeper, fd);
    else if (order.kind == ORDER_DRAIN && keeper->waited_count < COUNT_OF(keeper->waited))
        keeper->waited[keeper->waited_count++] = (struct pollfd){TAKE_FD(fd), POLLIN};
    return true;
}

/* Returns false if a lane has been stopped, which a job can do where the worker has no root. That
 * job would have escaped its time limit. */
static bool children_reap(struct keeper *keeper)
{
    int wait_status = 0;
    pid_t pid;

    family_acknowledge(keeper->waited[WAITED_CHILDREN].fd);
    while ((pid = waitpid(-1, &wait_status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        for (size_t i = 0; i < keeper->lane_count; i++) {
            if (keeper->lane_pids[i] != pid)
                continue;
            if (WIFSTOPPED(wait_status))
                return false;
            keeper->lane_pids[i] = keeper->lane_pids[--keeper->lane_count];
        }
    }
    return true;
}

static void drains_empty(struct keeper *keeper)
{
    char dropped[DRAIN_BYTES];

    for (size_t i = keeper->waited_count; i-- > WAITED_FIXED_COUNT;) {
        struct pollfd *drain = &keeper->waited[i];

        if (drain->revents != 0 && read(drain->fd, dropped, sizeof(dropped)) == 0) {
            close(drain->fd);
            *drain = keeper->waited[--keeper->waited_count];
        }
    }
}

/* With no cgroup, only this holds the sandbox as a whole to its limits. It takes two readings, so
 * that the lane of a job that is to blame has time to say so first. */
static bool limits_hold(struct keeper *keeper)
{
    struct job_limits limits = keeper->hold->limits;
    struct usage usage = {0};

    if (keeper->host->abilities.cgroup_version != 0 ||
        clock_steady_ms() - keeper->census_ms < CENSUS_INTERVAL_MS)
        return true;

    keeper->census_ms = clock_steady_ms();
    limits.tasks += keeper->lane_count * HELD_LANE_TASKS;
    census_take(0, &limits, scratch_attached_bytes() + kernel_memory_bytes(), &usage);

    bool was_over = TAKE(keeper->was_over_limit, usage.hit_memory_limit || usage.hit_task_limit);
    return !(was_over && keeper->was_over_limit);
}

static bool keeper_turn(struct keeper *keeper)
{
    poll(keeper->waited, keeper->waited_count,
         keeper->host->abilities.cgroup_version != 0 ? -1 : CENSUS_INTERVAL_MS);
    if (keeper->waited_count > WAITED_FIXED_COUNT)
        drains_empty(keeper);

    return (keeper->waited[WAITED_CHILDREN].revents == 0 || children_reap(keeper)) &&
           (keeper->waited[WAITED_WORKER].revents == 0 || worker_hear(keeper)) &&
           limits_hold(keeper);
}

void keeper_main(const struct host *host, struct grafts *grafts, const struct order *hold,
                 int worker_fd)
{
    struct keeper keeper = {host, hold, {{worker_fd, POLLIN}}, WAITED_FIXED_COUNT};
    struct report report = {.kind = REPORT_FAILED, .abilities = host->abilities};

    if (grafts_enter_root(grafts, host->hidden_paths, &report.failure) == 0 &&
        steps_perform(host->layout->image != NULL ? image_steps : plain_steps, &keeper,
                      &report.failure) == 0 &&
        steps_perform(last_steps, &keeper, &report.failure) == 0)
        report.kind = REPORT_READY;

    if (report_send(worker_fd, &report) == 0 && report.kind == REPORT_READY)
        while (keeper_turn(&keeper))
            continue;
    _exit(EXIT_SUCCESS);
}
