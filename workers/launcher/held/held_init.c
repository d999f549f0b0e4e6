#include "workers/launcher/held/held_init.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"
#include "workers/launcher/executor/executor.h"
#include "workers/launcher/mounts/layer.h"
#include "workers/launcher/mounts/root.h"
#include "workers/launcher/mounts/scratch.h"
#include "workers/launcher/mounts/views.h"
#include "workers/launcher/process/process_tree.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/confine.h"
#include "workers/launcher/sandbox/network.h"
#include "workers/launcher/usage/kernel_memory.h"
#include "workers/launcher/usage/watchdog.h"

/* We read and drop the output of this many leftover pipes. Any further pipe is closed. */
#define DRAINS_MAX 2048
#define DRAIN_BYTES (64 * KIB)
#define WATCHDOG_INTERVAL_MS 250

/* These are the positions in the poll array. The pipes of leftover processes come after them. */
enum {
    WAITED_WORKER,
    WAITED_CHILDREN,
    WAITED_FIXED_COUNT
};

struct held_init {
    const struct host *host;
    const struct order *hold;
    struct pollfd waited[WAITED_FIXED_COUNT + DRAINS_MAX];
    size_t waited_count;
    /* This has spare room, because closed executors may not have exited yet. */
    pid_t executor_pids[HELD_EXECUTORS_MAX * 2];
    size_t executor_count;
    int64_t watchdog_ms;
    bool was_over_limit;
};

static int scratch_cover(void *context)
{
    const struct held_init *held_init = context;
    struct scratch scratch;
    int status = scratch_init(&scratch, user_map_inner_id(&held_init->host->users), false);

    if (status == 0)
        status = scratch_limit(&scratch, &held_init->hold->limits, held_init->host->memory_bytes);
    if (status == 0)
        status = scratch_attach(&scratch);
    scratch_done(&scratch);
    return status < 0 || held_init->host->layout->image == NULL
               ? status
               : layer_enter(held_init->host->layout->image);
}

static int folders_attach(void *context)
{
    const struct host *host = ((struct held_init *)context)->host;
    int status = bind_mounts_keep_in_view(host->layout, scratch_cover, context);

    return status < 0 ? status : views_attach(host);
}

static int image_attach_as_its_root(void *context)
{
    int status = user_assume(((struct held_init *)context)->host);

    return status < 0 ? status : folders_attach(context);
}

/* Attaching the image needs the image's root user. The init process must keep its own user, so a
 * child does it, in the same mount namespace. */
static int image_attach(void *context)
{
    return child_run(image_attach_as_its_root, context);
}

static int users_make(void *context)
{
    const struct host *host = ((struct held_init *)context)->host;

    return user_map_make_for_jobs(&host->users, &host->held->users_fd);
}

static int network_open(void *context)
{
    const struct held_init *held_init = context;
    const struct host *host = held_init->host;
    int status = host->layout->image != NULL ? network_make_for_users(host->held->users_fd)
                                             : network_raise_loopback();

    return status < 0
               ? status
               : network_open_ports(held_init->hold->ports, held_init->waited[WAITED_WORKER].fd);
}

static int rights_restrict(void *context)
{
    return confine_held_init(((struct held_init *)context)->host);
}

static int children_listen(void *context)
{
    struct pollfd *waited = &((struct held_init *)context)->waited[WAITED_CHILDREN];

    *waited = (struct pollfd){process_tree_listen(), POLLIN};
    return errno_status(waited->fd);
}

static const struct step plain_steps[] = {
    {"set the out-of-memory score", oom_score_raise},
    {"mount the sandbox's /proc", root_cover_proc},
    {"mount the writable folders", folders_attach},
    {0},
};

static const struct step image_steps[] = {
    {"make the image's user namespace", users_make},
    {"set the out-of-memory score", oom_score_raise},
    {"mount the sandbox's /proc", root_cover_proc},
    {"mount the image", image_attach},
    {0},
};

static const struct step last_steps[] = {
    {"set the host name", root_name_host},
    {"open the sandbox's network", network_open},
    {"confine the sandbox", rights_restrict},
    {"listen for children", children_listen},
    {0},
};

static void executor_add(struct held_init *held_init, int executor_fd)
{
    pid_t pid = held_init->executor_count < COUNT_OF(held_init->executor_pids) ? fork() : -1;

    if (pid == 0) {
        for (size_t i = 0; i < held_init->waited_count; i++)
            close(held_init->waited[i].fd);
        executor_serve(held_init->host, (unsigned)held_init->executor_count, executor_fd);
    }
    if (pid > 0)
        held_init->executor_pids[held_init->executor_count++] = pid;
}

/* Returns false if the worker has hung up. */
static bool worker_receive(struct held_init *held_init)
{
    struct order order;
    AUTO_FD int fd = -1;

    if (packet_receive(held_init->waited[WAITED_WORKER].fd, &order, sizeof(order), &fd, 1) < 0)
        return false;

    if (order.kind == ORDER_EXECUTOR)
        executor_add(held_init, fd);
    else if (order.kind == ORDER_DRAIN && held_init->waited_count < COUNT_OF(held_init->waited))
        held_init->waited[held_init->waited_count++] = (struct pollfd){TAKE_FD(fd), POLLIN};
    return true;
}

/* Returns false if an executor has been stopped by a signal. A job can do that when the worker is
 * not root, and would then escape its time limit. */
static bool children_reap(struct held_init *held_init)
{
    int wait_status = 0;
    pid_t pid;

    process_tree_acknowledge(held_init->waited[WAITED_CHILDREN].fd);
    while ((pid = waitpid(-1, &wait_status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        for (size_t i = 0; i < held_init->executor_count; i++) {
            if (held_init->executor_pids[i] != pid)
                continue;
            if (WIFSTOPPED(wait_status))
                return false;
            held_init->executor_pids[i] = held_init->executor_pids[--held_init->executor_count];
        }
    }
    return true;
}

static void drains_empty(struct held_init *held_init)
{
    char dropped[DRAIN_BYTES];

    for (size_t i = held_init->waited_count; i-- > WAITED_FIXED_COUNT;) {
        struct pollfd *drain = &held_init->waited[i];

        if (drain->revents != 0 && read(drain->fd, dropped, sizeof(dropped)) == 0) {
            close(drain->fd);
            *drain = held_init->waited[--held_init->waited_count];
        }
    }
}

/* Without a cgroup, only this check holds the whole sandbox to its limits. It acts on the second
 * reading over a limit, so that the executor of the job at fault has time to report that job
 * first. */
static bool limits_hold(struct held_init *held_init)
{
    struct job_limits limits = held_init->hold->limits;
    struct usage usage = {0};

    if (held_init->host->features.cgroup_version != 0 ||
        clock_steady_ms() - held_init->watchdog_ms < WATCHDOG_INTERVAL_MS)
        return true;

    held_init->watchdog_ms = clock_steady_ms();
    limits.tasks += held_init->executor_count * HELD_EXECUTOR_TASKS;
    struct watchdog_extra extra = {.memory_bytes =
                                       scratch_attached_bytes() + kernel_memory_bytes()};
    watchdog_sample(0, &limits, &extra, &usage);

    bool was_over = TAKE(held_init->was_over_limit, usage.hit_memory_limit || usage.hit_task_limit);
    return !(was_over && held_init->was_over_limit);
}

static bool held_init_turn(struct held_init *held_init)
{
    poll(held_init->waited, held_init->waited_count,
         held_init->host->features.cgroup_version != 0 ? -1 : WATCHDOG_INTERVAL_MS);
    if (held_init->waited_count > WAITED_FIXED_COUNT)
        drains_empty(held_init);

    return (held_init->waited[WAITED_CHILDREN].revents == 0 || children_reap(held_init)) &&
           (held_init->waited[WAITED_WORKER].revents == 0 || worker_receive(held_init)) &&
           limits_hold(held_init);
}

void held_init_main(const struct host *host, struct bind_mounts *bind_mounts,
                    const struct order *hold, int worker_fd)
{
    struct held_init held_init = {host, hold, {{worker_fd, POLLIN}}, WAITED_FIXED_COUNT};
    struct report report = {.kind = REPORT_FAILED, .features = host->features};

    if (bind_mounts_enter_root(bind_mounts, host, &report.failure) == 0 &&
        steps_perform(host->layout->image != NULL ? image_steps : plain_steps, &held_init,
                      &report.failure) == 0 &&
        steps_perform(last_steps, &held_init, &report.failure) == 0)
        report.kind = REPORT_READY;

    if (report_send(worker_fd, &report) == 0 && report.kind == REPORT_READY)
        while (held_init_turn(&held_init))
            continue;
    _exit(EXIT_SUCCESS);
}
