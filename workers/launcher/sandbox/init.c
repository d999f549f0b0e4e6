#include "workers/launcher/sandbox/init.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"
#include "workers/launcher/files/collect.h"
#include "workers/launcher/process/process_tree.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/confine.h"
#include "workers/launcher/sandbox/entry.h"

struct init {
    const struct sandbox *sandbox;
    int executor_fd;
    int entry_executor_fd;
    int child_signal_fd;
    pid_t entry_pid;
    bool was_stopped;
    struct report ended;
};

static int entry_start(void *context)
{
    struct init *init = context;

    init->entry_pid = cgroup_leaf_fork(&init->sandbox->cgroup);
    if (init->entry_pid == 0)
        entry_main(init->sandbox, init->entry_executor_fd);
    return errno_status(init->entry_pid);
}

/* Init keeps its capabilities in the sandbox's namespace. That also stops a job, which has none,
 * from tracing init or changing its scheduling. */
static int init_protect(void *context)
{
    const struct init *init = context;
    int status = descriptors_close_except(init->executor_fd);

    if (status == 0)
        status = user_assume(init->sandbox->host);
    return status < 0 ? status : errno_status(prctl(PR_SET_DUMPABLE, 0));
}

static int children_listen(void *context)
{
    struct init *init = context;
    init->child_signal_fd = process_tree_listen();
    return errno_status(init->child_signal_fd);
}

static int orphans_adopt(void *context)
{
    return errno_status(prctl(PR_SET_CHILD_SUBREAPER, 1));
}

static int descriptors_shed(void *context)
{
    return descriptors_close_except(((const struct init *)context)->executor_fd);
}

static const struct step plain_steps[] = {
    {"adopt orphans", orphans_adopt},
    {"start the job's process", entry_start},
    {"close init's descriptors", descriptors_shed},
    {"listen for children", children_listen},
    {0},
};

static const struct step steps[] = {
    {"start the job's process", entry_start},
    {"protect init", init_protect},
    {"listen for children", children_listen},
    {0},
};

/* Reaps the children that have ended, and returns whether the entry process was one of them. */
static bool children_reap(struct init *init)
{
    int wait_status = 0;
    pid_t pid;

    while ((pid = waitpid(-1, &wait_status, WNOHANG | __WALL)) > 0) {
        /* A child that asks to be traced reports its stops here too. */
        if (pid == init->entry_pid && !WIFSTOPPED(wait_status)) {
            init->ended.outcome.wait_status = wait_status;
            return true;
        }
    }
    return false;
}

static void order_obey(struct init *init)
{
    struct order order;

    if (packet_receive(init->executor_fd, &order, sizeof(order), NULL, 0) < 0) {
        process_tree_end();
        _exit(EXIT_SUCCESS);
    }
    init->was_stopped |= order.kind != ORDER_SIGNAL;
    if (order.kind == ORDER_SIGNAL)
        kill(-init->entry_pid, order.signal);
    else
        process_tree_kill();
}

static void entry_await(struct init *init)
{
    struct pollfd fds[] = {{init->child_signal_fd, POLLIN, 0}, {init->executor_fd, POLLIN, 0}};

    while (!children_reap(init)) {
        poll(fds, COUNT_OF(fds), -1);
        if (fds[0].revents != 0)
            process_tree_acknowledge(init->child_signal_fd);
        if (fds[1].revents != 0)
            order_obey(init);
    }
}

static void ending_report(struct init *init)
{
    struct outcome *outcome = &init->ended.outcome;
    struct rusage used;

    init->ended.kind = REPORT_ENDED;
    init->ended.at_us = clock_steady_us();
    if (init->sandbox->host->held == NULL || init->was_stopped)
        process_tree_end();
    else
        outcome->has_leftovers = waitpid(-1, NULL, WNOHANG | __WALL) >= 0;
    getrusage(RUSAGE_CHILDREN, &used);
    outcome->cpu_us = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 +
                      used.ru_utime.tv_usec + used.ru_stime.tv_usec;
    outcome->memory_peak_bytes = (uint64_t)used.ru_maxrss * KIB;
    packet_send(init->executor_fd, &init->ended, sizeof(init->ended), NULL, 0);
}

/* The job has ended, so init is free to confine itself and read the files that the job fetches. */
static void collection_serve(const struct init *init)
{
    struct report report = {.kind = REPORT_FAILED};
    struct order order;
    int fds[JOB_FD_COUNT];

    do {
        if (packet_receive(init->executor_fd, &order, sizeof(order), fds, JOB_FD_COUNT) < 0)
            return;
        if (order.kind == ORDER_STOP)
            process_tree_end();
    } while (order.kind != ORDER_COLLECT);

    if (confine(init->sandbox->host, &report.failure) == 0 && collect_files(fds) == 0)
        report.kind = REPORT_COLLECTED;
    report_send(init->executor_fd, &report);
}

void init_main(const struct sandbox *sandbox, int executor_fd, int entry_executor_fd)
{
    struct init init = {
        .sandbox = sandbox, .executor_fd = executor_fd, .entry_executor_fd = entry_executor_fd};
    struct report report = {0};
    struct order users_mapped;

    if (packet_receive(executor_fd, &users_mapped, sizeof(users_mapped), NULL, 0) < 0)
        _exit(EXIT_FAILURE);
    const struct step *chosen = host_makes_namespaces(sandbox->host) ? steps : plain_steps;
    report.kind = steps_perform(chosen, &init, &report.failure) == 0 ? REPORT_READY : REPORT_FAILED;
    report.process_id = init.entry_pid;
    if (report_send(executor_fd, &report) < 0 || report.kind != REPORT_READY)
        _exit(EXIT_FAILURE);

    entry_await(&init);
    ending_report(&init);
    collection_serve(&init);
    _exit(EXIT_SUCCESS);
}
