/* sandgate-launcher (sandbox | unconfined | held) COUNT ETC_PATH [HIDDEN_PATH...]
 * sandgate-launcher archive
 * sandgate-launcher agent [(link | bind) PATH TARGET]...
 *
 * The only program that builds sandboxes. A worker starts it, with COUNT sockets from descriptor 3
 * on, and after those a file that holds a packed Layout. This first process stays on the host to
 * start more executors, and to clear up after the others. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/program.h"
#include "base/text.h"
#include "base/units.h"
#include "workers/launcher/archive/archive.h"
#include "workers/launcher/executor/executor.h"
#include "workers/launcher/guest/agent.h"
#include "workers/launcher/held/held_launcher.h"
#include "workers/launcher/host/host.h"
#include "workers/launcher/host/landlock.h"
#include "workers/launcher/host/sysinfo_server.h"
#include "workers/launcher/mounts/bind_mounts.h"
#include "workers/launcher/protocol/step.h"

#define BUILDERS_NICENESS 5

static int filters_compile(struct host *host, bool is_held_launcher, struct arena *arena)
{
    unsigned job_parts = FILTER_JOB | (is_held_launcher ? FILTER_HELD : 0) |
                         (host->features.cgroup_version == 0 ? FILTER_WATCHDOG : 0);
    int status = filter_compile(FILTER_EXECUTOR, arena, &host->executor_filter);

    if (status == 0)
        status = filter_compile(FILTER_SYSINFO, arena, &host->sysinfo_filter);
    if (status == 0)
        status = filter_compile(job_parts, arena, &host->job_filter);
    if (status == 0 && (is_held_launcher || bind_mounts_write_host(host->layout)))
        status = filter_compile(job_parts | FILTER_HOST_WRITER, arena, &host->host_writer_filter);
    if (status == 0 && !host->features.cgroup_has_cpu)
        status = filter_compile(FILTER_AFFINITY, arena, &host->affinity_filter);
    return status < 0 ? status : filter_compile(FILTER_INLINE, arena, &host->inline_filter);
}

static int isolation_prepare(struct host *host, bool is_held_launcher, struct arena *arena,
                             struct failure *failure)
{
    int status = user_map_init(&host->users);
    if (status < 0)
        return failure_note(failure, status, "find a user for jobs other than root", NULL);

    user_map_adopt_layout(&host->users, host->layout, bind_mounts_write_host(host->layout));
    status = landlock_detect(&host->features.landlock_abi);
    if (status < 0)
        return failure_note(failure, status, "ask the kernel about Landlock", NULL);

    status = filters_compile(host, is_held_launcher, arena);
    if (status < 0)
        return failure_note(failure, status, "compile the seccomp filters", NULL);

    host->features.reports_memory_limit = sysinfo_server_is_possible(&host->sysinfo_filter);
    if (host->features.reports_memory_limit)
        status = sysinfo_server_start(&host->sysinfo_server_fd);
    return failure_note(failure, status, "start the sysinfo server", NULL);
}

static int host_prepare(struct host *host, bool is_held_launcher, struct arena *arena,
                        struct failure *failure)
{
    host->memory_bytes = (uint64_t)get_phys_pages() * (uint64_t)getpagesize();
    cgroup_tree_init(&host->cgroups, &host->cgroup_failure);
    host->features.cgroup_version = host->cgroups.version;
    host->features.cgroup_has_cpu = host->cgroups.hierarchy_of[CONTROLLER_CPU_QUOTA] >= 0;

    int status = host->features.is_unconfined
                     ? 0
                     : isolation_prepare(host, is_held_launcher, arena, failure);
    if (status < 0)
        return status;

    /* The launcher lowers its priority, so that building the next sandbox does not delay an answer
     * to a caller. Jobs inherit the priority, so this is done only if each job has a cpu cgroup of
     * its own. It is not done for held sandboxes, whose monitors must never be late. */
    if (host->features.cgroup_has_cpu && !is_held_launcher)
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + BUILDERS_NICENESS);
    return 0;
}

static bool arguments_read(int argc, char **argv, struct host *host, struct arena *arena)
{
    if (argc < 4 || units_parse_count(argv[2], &host->executor_count) < 0 ||
        host->executor_count == 0 || host->executor_count > EXECUTORS_MAX + 1)
        return false;

    AUTO_FD int layout_fd = PROGRAM_FIRST_FD + (int)host->executor_count;
    host->features.is_unconfined = text_equal(argv[1], MODE_UNCONFINED);
    host->etc_path = argv[3];
    host->hidden_paths = argv + 4;
    host->layout = bind_mounts_read_layout(layout_fd, arena);
    return host->layout != NULL;
}

/* Gives up the controlling terminal, so that /dev/tty in a sandbox can never be the worker's. A new
 * session would do that too, but the kernel's scheduler would then favour building sandboxes over
 * answering callers. */
static void terminal_leave(void)
{
    AUTO_FD int fd = open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC);

    if (fd >= 0)
        ioctl(fd, TIOCNOTTY);
}

static int children_start(struct host *host, bool is_held_launcher, struct arena *arena)
{
    struct report failed = {.kind = REPORT_FAILED};
    int status = host_prepare(host, is_held_launcher, arena, &failed.failure);

    if (is_held_launcher) {
        held_launcher_serve(host, PROGRAM_FIRST_FD, status < 0 ? &failed : NULL);
        return status;
    }
    /* The last socket is for orders. */
    host->executor_count--;
    for (unsigned number = 0; number < host->executor_count; number++) {
        AUTO_FD int worker_fd = PROGRAM_FIRST_FD + (int)number;

        if (status == 0)
            status = executor_start(host, number, worker_fd, &failed.failure);
        if (status < 0)
            report_send(worker_fd, &failed);
    }
    if (status == 0)
        executor_orders_serve(host);
    return status;
}

int main(int argc, char **argv)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct host host = {.sysinfo_server_fd = -1};

    program_init();
    if (argc >= 2 && text_equal(argv[1], MODE_AGENT) && getpid() == 1)
        return agent_serve(argv + 1);
    /* These are ignored because a service manager signals every process at once, and only the
     * worker may decide when jobs end. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);

    if (argc == 2 && text_equal(argv[1], MODE_ARCHIVE))
        return archive_serve(PROGRAM_FIRST_FD, PROGRAM_FIRST_FD + 1) == 0 ? EXIT_SUCCESS
                                                                          : EXIT_SANDGATE;
    if (!arguments_read(argc, argv, &host, arena)) {
        log_line("This program is started by 'sandgate worker', not by hand.");
        return EXIT_SANDGATE;
    }

    terminal_leave();
    int status = children_start(&host, text_equal(argv[1], MODE_HELD), arena);
    fd_release(&host.sysinfo_server_fd);
    while (wait(NULL) > 0 || errno == EINTR)
        continue;
    cgroup_tree_done(&host.cgroups);
    return status == 0 ? EXIT_SUCCESS : EXIT_SANDGATE;
}
