/* sandgate-launcher (sandbox | unconfined) LANES [HIDDEN_PATH...]
 *
 * The only program that builds sandboxes. A worker starts it, with one socket for each lane from
 * descriptor 3 on, and after those a file that holds a packed Layout. This first process stays on
 * the host to clear up after the lanes. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/text.h"
#include "base/units.h"
#include "workers/launcher/grafts.h"
#include "workers/launcher/inside/landlock.h"
#include "workers/launcher/lane.h"
#include "workers/launcher/step.h"

static int filters_compile(struct host *host, struct arena *arena)
{
    bool writes_host = false;

    for (size_t i = 0; i < host->layout->n_roots; i++)
        writes_host |= host->layout->roots[i]->may_write;

    int status = filter_compile_for_lane(arena, &host->lane_filter);
    if (status == 0)
        status = filter_compile_for_job(arena, writes_host, &host->job_filter);
    return status < 0 ? status : filter_compile_for_inline(arena, &host->inline_filter);
}

static int isolation_prepare(struct host *host, struct arena *arena, struct failure *failure)
{
    int status = user_map_init(&host->users);
    if (status < 0)
        return failure_note(failure, status, "find a user for jobs other than root", NULL);
    status = landlock_detect(&host->abilities.landlock_abi);
    if (status < 0)
        return failure_note(failure, status, "ask the kernel about Landlock", NULL);
    status = filters_compile(host, arena);
    if (status < 0)
        return failure_note(failure, status, "compile the seccomp filters", NULL);

    return 0;
}

static int host_prepare(struct host *host, struct arena *arena, struct failure *failure)
{
    int status = host->abilities.is_unconfined ? 0 : isolation_prepare(host, arena, failure);
    if (status < 0)
        return status;

    cgroup_tree_init(&host->cgroups, &host->cgroup_failure);
    host->abilities.cgroup_version = host->cgroups.version;
    host->abilities.cgroup_has_cpu = host->cgroups.hierarchy_of[CONTROLLER_CPU_QUOTA] >= 0;
    return 0;
}

static bool layout_read(struct host *host, struct arena *arena)
{
    AUTO_FD int fd = PROGRAM_FIRST_FD + (int)host->lane_count;
    char *packed = NULL;
    size_t size = 0;

    if (lseek(fd, 0, SEEK_SET) < 0 || fd_read_all(fd, arena, 16 * MIB, &packed, &size) < 0)
        return false;
    host->layout = message_unpack(arena, PB_LAYOUT, bytes_of(packed, size));
    return host->layout != NULL && host->layout->n_roots <= GRAFTS_MAX;
}

static bool arguments_read(int argc, char **argv, struct host *host)
{
    if (argc < 3)
        return false;
    host->abilities.is_unconfined = text_equal(argv[1], MODE_UNCONFINED);
    host->hidden_paths = argv + 3;
    return units_parse_count(argv[2], &host->lane_count) == 0 && host->lane_count > 0 &&
           host->lane_count <= LANES_MAX;
}

int main(int argc, char **argv)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct report failed = {.kind = REPORT_FAILED};
    struct host host = {0};

    program_init();
    if (!arguments_read(argc, argv, &host) || !layout_read(&host, arena)) {
        log_line("This program is started by 'sandgate worker', not by hand.");
        return EXIT_SANDGATE;
    }
    /* A service manager signals every process at once. The worker decides when jobs end. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);

    int status = host_prepare(&host, arena, &failed.failure);
    for (unsigned number = 0; number < host.lane_count; number++) {
        AUTO_FD int worker_fd = PROGRAM_FIRST_FD + (int)number;

        if (status == 0)
            status = lane_start(&host, number, worker_fd, &failed.failure);
        if (status < 0)
            report_send(worker_fd, &failed);
    }
    while (wait(NULL) > 0 || errno == EINTR)
        continue;
    cgroup_tree_done(&host.cgroups);
    return status == 0 ? EXIT_SUCCESS : EXIT_SANDGATE;
}
