#include "workers/launcher/guest/agent.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "base/packet.h"
#include "workers/launcher/guest/groups.h"
#include "workers/launcher/guest/preload.h"
#include "workers/launcher/guest/runner.h"
#include "workers/launcher/guest/used_files.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/confine.h"
#include "workers/launcher/sandbox/network.h"
#include "workers/launcher/tunnel/tunnel.h"

#define MOUNT_PATH "/sys/fs"
#define LISTENERS_MAX (2 * SANDBOX_PORTS_MAX)
#define SESSIONS_MAX 1024
#define CONNECTIONS_MAX 256
/* Empty groups are removed each time that this many jobs have run. */
#define SWEEP_JOBS 64

struct job {
    uint32_t id; /* 0 until the runner has a job. */
    pid_t runner_pid;
    int runner_fd;
    bool is_background;
    bool runs_no_program;
    bool knew_session;
    bool has_ended;
    bool was_stopped;
    bool ran_out_of_memory;
};

struct agent {
    struct arena *arena;
    char *const *links;
    struct tunnel *tunnel;
    struct frame_hello hello;
    struct host host;
    struct held_context held;
    int groups_fd;
    int pipes_fd;

    struct job spare; /* Its `runner_pid` is 0 if there is none. */
    struct job jobs[HELD_EXECUTORS_MAX];
    size_t job_count;

    /* The shell sessions that have state in the sandbox. A restored sandbox's worker has no list.
     */
    uint64_t session_keys[SESSIONS_MAX];
    size_t session_count;

    int listener_fds[LISTENERS_MAX];
    size_t listener_count;
    uint32_t connection_number;

    struct arena *frozen_arena; /* NULL unless the jobs are frozen. */
    struct string_list frozen;
};

static int spare_start(struct agent *agent, struct failure *failure)
{
    AUTO_FD int fd = -1;
    AUTO_FD int far_fd = -1;
    struct report ready;
    int status = packet_pair(&fd, &far_fd);
    pid_t pid = status == 0 ? fork() : -1;

    if (pid == 0) {
        /* The runner keeps only these two, and they must not be the standard descriptors. */
        close_range(0, (unsigned)agent->groups_fd - 1, 0);
        close_range((unsigned)agent->groups_fd + 1, (unsigned)far_fd - 1, 0);
        close_range((unsigned)far_fd + 1, INT_MAX, 0);
        for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++)
            open("/dev/null", O_RDWR | O_CLOEXEC);
        runner_main(&agent->host, agent->groups_fd, far_fd);
    }
    status = status < 0 ? status : errno_status(pid);
    fd_release(&far_fd);
    if (status == 0)
        status = packet_receive(fd, &ready, sizeof(ready), NULL, 0);
    if (status < 0)
        return failure_note(failure, status, "start the job's runner", NULL);
    if (ready.kind != REPORT_READY) {
        *failure = ready.failure;
        return -ECANCELED;
    }
    agent->spare = (struct job){.runner_pid = pid, .runner_fd = TAKE_FD(fd)};
    return 0;
}

/* The file system is detached again, so that no job can reach it. */
static int private_mount(const char *type, const char *options, int *ret_fd)
{
    if (mount(type, MOUNT_PATH, type, 0, options) < 0)
        return -errno;
    *ret_fd = open(MOUNT_PATH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return errno_status(*ret_fd < 0 ? -1 : umount2(MOUNT_PATH, MNT_DETACH));
}

static int groups_mount(void *context)
{
    struct agent *agent = context;
    int status = private_mount("cgroup", "pids,cpuacct", &agent->groups_fd);

    return status < 0 ? status : private_mount("tmpfs", "mode=700", &agent->pipes_fd);
}

static int links_make(void *context)
{
    for (char *const *link = ((struct agent *)context)->links; link[0] != NULL; link += 2)
        if (access(link[0], F_OK) < 0 &&
            (folder_make_parents(AT_FDCWD, link[0], 0755) < 0 || symlink(link[1], link[0]) < 0))
            return errno_status(-1);
    return 0;
}

static struct filter filter_of(struct frame_filter *sent)
{
    return (struct filter){{sent->length, sent->code}};
}

static int host_describe(void *context)
{
    struct agent *agent = context;
    struct host *host = &agent->host;
    PbLayout *layout = pb_layout_new(agent->arena);

    if (agent->hello.has_image) {
        layout->image = pb_layout_image_new(agent->arena);
        host->users.image = pb_id_map_new(agent->arena);
    }
    agent->held = (struct held_context){.limits.tasks = agent->hello.tasks, .users_fd = -1};
    host->layout = layout;
    host->held = &agent->held;
    /* The supervisor's cgroup holds `cpus`, and the groups and the runner hold `tasks`. */
    host->features =
        (struct host_features){.cgroup_version = 1, .cgroup_has_cpu = true, .is_gvisor = true};
    host->job_filter = filter_of(&agent->hello.job_filter);
    host->inline_filter = filter_of(&agent->hello.inline_filter);
    return 0;
}

static int rights_restrict(void *context)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return -errno;
    return capabilities_bound(&((struct agent *)context)->host);
}

static const struct step first_steps[] = {
    {"mount gVisor's cgroups", groups_mount},
    {"make the profile's links", links_make},
    {"install the library to preload", preload_install},
    {"describe the kernel", host_describe},
    {"confine the sandbox", rights_restrict},
    {0},
};

/* The ports are opened as on the host, but the sockets come back to the agent itself. */
static int ports_open(struct agent *agent, const uint16_t ports[SANDBOX_PORTS_MAX])
{
    AUTO_FD int fd = -1;
    AUTO_FD int far_fd = -1;
    struct report report;

    if (ports[0] == 0)
        return 0;

    int status = packet_pair(&fd, &far_fd);
    if (status == 0)
        status = network_open_ports(ports, far_fd);
    fd_release(&far_fd);
    while (agent->listener_count < LISTENERS_MAX &&
           packet_receive(fd, &report, sizeof(report), &agent->listener_fds[agent->listener_count],
                          1) == 0)
        agent->listener_count++;
    return status;
}

static void connection_accept(struct agent *agent, int listener_fd)
{
    struct sockaddr_in6 address = {0};
    int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0)
        return;
    /* Both kinds of address have the family and the port in the same places. */
    getsockname(listener_fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    struct frame_connect connect = {address.sin6_family, ntohs(address.sin6_port)};
    uint32_t id = CONNECTION_ID_FIRST | ++agent->connection_number;
    tunnel_send(agent->tunnel, FRAME_CONNECT, id, &connect, sizeof(connect));
    stream_add(agent->tunnel, id, fd, true, UINT64_MAX);
}

static struct job *job_find(struct agent *agent, uint32_t id)
{
    for (size_t i = 0; i < agent->job_count; i++)
        if (agent->jobs[i].id == id)
            return &agent->jobs[i];
    return NULL;
}

static void job_remove(struct agent *agent, struct job *job)
{
    fd_release(&job->runner_fd);
    *job = agent->jobs[--agent->job_count];
}

/* Whether a job's processes go on under another supervisor. A job that somebody waited for ends,
 * as it would if the sandbox kept no processes. */
static bool job_is_kept(const struct job *job)
{
    return job->is_background || job->has_ended;
}

static void jobs_abandon(struct agent *agent)
{
    while (agent->job_count > 0) {
        if (!job_is_kept(&agent->jobs[0]))
            group_kill(agent->groups_fd, agent->jobs[0].runner_pid);
        job_remove(agent, &agent->jobs[0]);
    }
    tunnel_abandon_streams(agent->tunnel);
}

static void hello_answer(struct agent *agent)
{
    struct failure failure = {0};

    if (!agent->hello.continues)
        jobs_abandon(agent);
    if (agent->groups_fd < 0 && steps_perform(first_steps, agent, &failure) == 0 &&
        failure_note(&failure, ports_open(agent, agent->hello.ports), "open the job's way out",
                     NULL) == 0)
        spare_start(agent, &failure);
    tunnel_mute(agent->tunnel, false);
    tunnel_send(agent->tunnel, FRAME_READY, 0, &failure, sizeof(failure));
}

/* Only its owner can open one of gVisor's pipes again, as through /dev/stdout. So an output is a
 * named pipe, which can have any mode. */
static int output_pipe_open(const struct agent *agent, int ends[2])
{
    if (mkfifoat(agent->pipes_fd, OUTPUT_PIPE_NAME, DEFFILEMODE) < 0)
        return -errno;
    ends[0] = openat(agent->pipes_fd, OUTPUT_PIPE_NAME, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ends[1] = ends[0] >= 0 ? openat(agent->pipes_fd, OUTPUT_PIPE_NAME, O_WRONLY | O_CLOEXEC) : -1;

    int status = errno_status(ends[1]);
    unlinkat(agent->pipes_fd, OUTPUT_PIPE_NAME, 0);
    if (status < 0)
        fd_release(&ends[0]);
    return status;
}

/* Opening a named pipe would block once its writer has gone, so the input is not one. */
static int input_pipe_open(const struct agent *agent, int ends[2])
{
    int status = errno_status(
        seteuid(user_map_inner_id(&agent->host.users)) < 0 ? -1 : pipe2(ends, O_CLOEXEC));

    if (seteuid(0) < 0)
        _exit(EXIT_FAILURE);
    return status;
}

static int pipe_open(const struct agent *agent, enum job_fd fd, int ends[2])
{
    if (fd > JOB_FD_STDERR)
        return errno_status(pipe2(ends, O_CLOEXEC));
    return fd == JOB_FD_STDIN ? input_pipe_open(agent, ends) : output_pipe_open(agent, ends);
}

static int pipes_open(struct agent *agent, uint32_t id, uint32_t mask, int far_fds[JOB_FD_COUNT])
{
    for (enum job_fd fd = 0; fd < JOB_FD_COUNT; fd++) {
        bool is_input = job_fd_is_input(fd);
        int ends[2] = {-1, -1};

        if (!(mask >> fd & 1))
            continue;

        int status = pipe_open(agent, fd, ends);
        if (status < 0)
            return status;
        far_fds[fd] = ends[!is_input];
        stream_add(agent->tunnel, STREAM_ID(id, fd), ends[is_input], !is_input,
                   is_input ? UINT64_MAX : 0);
    }
    return 0;
}

static int runner_release(struct agent *agent, uint32_t id, const struct frame_start *start)
{
    int fds[JOB_FD_COUNT];

    memset(fds, -1, sizeof(fds));
    int status = agent->job_count < HELD_EXECUTORS_MAX ? 0 : -EAGAIN;
    if (status == 0)
        status = ports_open(agent, start->order.ports);
    if (status == 0)
        status = pipes_open(agent, id, start->fd_mask, fds);
    if (status == 0)
        status = packet_send(agent->spare.runner_fd, start, sizeof(*start), fds, JOB_FD_COUNT);
    fds_release(fds, JOB_FD_COUNT);
    return status;
}

/* A job may have killed the spare runner. That shows as something to read. */
static int spare_ensure(struct agent *agent, struct failure *failure)
{
    if (agent->spare.runner_pid != 0 && !fd_await_readable(agent->spare.runner_fd, 0) &&
        group_measure(agent->groups_fd, agent->spare.runner_pid, false).tasks > 0)
        return 0;
    if (TAKE(agent->spare.runner_pid, 0) != 0)
        fd_release(&agent->spare.runner_fd);
    return spare_start(agent, failure);
}

/* Returns whether the job's session had state. A background job leaves none. */
static bool session_enter(struct agent *agent, const struct order *order)
{
    for (size_t i = 0; i < agent->session_count; i++)
        if (agent->session_keys[i] == order->session_key)
            return true;
    if (order->session_key != 0 && !order->is_background && agent->session_count < SESSIONS_MAX)
        agent->session_keys[agent->session_count++] = order->session_key;
    return false;
}

static void job_start(struct agent *agent, uint32_t id, const struct frame_start *start)
{
    struct frame_ended failed = {ENDING_SETUP_FAILED};

    if ((agent->hello.is_held && spare_ensure(agent, &failed.failure) < 0) ||
        failure_note(&failed.failure, runner_release(agent, id, start), "start the job", NULL) <
            0) {
        for (enum job_fd fd = 0; fd < JOB_FD_COUNT; fd++)
            tunnel_send(agent->tunnel, FRAME_END, STREAM_ID(id, fd), NULL, 0);
        tunnel_send(agent->tunnel, FRAME_ENDED, id, &failed, sizeof(failed));
        return;
    }
    agent->spare.id = id;
    agent->spare.knew_session = session_enter(agent, &start->order);
    agent->spare.runs_no_program = start->order.writes_only_that;
    agent->spare.is_background = start->order.is_background;
    agent->jobs[agent->job_count++] = TAKE(agent->spare, (struct job){0});
}

static struct frame_usage job_measure(const struct agent *agent, const struct job *job)
{
    struct frame_usage usage =
        group_measure(agent->groups_fd, job->runner_pid, agent->hello.is_held);

    usage.ran_out_of_memory = job->ran_out_of_memory;
    return usage;
}

static void job_end(struct agent *agent, struct job *job, const struct report *report)
{
    struct frame_ended ended = {report->outcome.ending, report->outcome.wait_status,
                                .usage = job_measure(agent, job), .failure = report->failure};

    job->has_ended = true;
    ended.knew_session = job->knew_session;
    ended.has_leftovers = ended.usage.tasks > 0 && agent->hello.is_held && !job->was_stopped &&
                          ended.ending != ENDING_SANDBOX_DIED;
    if (ended.usage.tasks > 0 && !ended.has_leftovers)
        group_kill(agent->groups_fd, job->runner_pid);
    /* The program itself was a task too. */
    ended.usage.tasks++;
    ended.usage.resident_bytes = report->outcome.memory_peak_bytes;
    stream_cut(agent->tunnel, STREAM_ID(job->id, JOB_FD_STDOUT));
    stream_cut(agent->tunnel, STREAM_ID(job->id, JOB_FD_STDERR));
    stream_cut(agent->tunnel, STREAM_ID(job->id, JOB_FD_NOTE));
    tunnel_send(agent->tunnel, FRAME_ENDED, job->id, &ended, sizeof(ended));
}

static void runner_receive(struct agent *agent, struct job *job)
{
    struct report report;

    if (packet_receive(job->runner_fd, &report, sizeof(report), NULL, 0) < 0) {
        fd_release(&job->runner_fd);
        job_end(agent, job, &(struct report){.outcome.ending = ENDING_SANDBOX_DIED});
    } else if (report.kind == REPORT_ENDED) {
        job_end(agent, job, &report);
    } else if (report.kind == REPORT_PROCESS) {
        tunnel_send(agent->tunnel, FRAME_PROCESS, job->id, &report.process_id, sizeof(int32_t));
    } else {
        tunnel_send(agent->tunnel, report.kind == REPORT_STARTED ? FRAME_STARTED : FRAME_COLLECTED,
                    job->id, NULL, 0);
    }
}

static void order_obey(const struct agent *agent, struct job *job, const struct order *order)
{
    if (order->kind != ORDER_STOP) {
        packet_send(job->runner_fd, order, sizeof(*order), NULL, 0);
        return;
    }
    job->was_stopped = true;
    group_kill(agent->groups_fd, job->runner_pid);
}

/* The next runner is started now, while nobody waits for it. */
static void job_release(struct agent *agent, struct job *job)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct failure unused;

    if (job->id % SWEEP_JOBS == 0)
        groups_list(agent->groups_fd, agent->spare.runner_pid, arena);
    job_remove(agent, job);
    if (agent->hello.is_held && agent->spare.runner_pid == 0)
        spare_start(agent, &unused);
}

static void job_frame_obey(struct agent *agent, struct job *job, enum frame_kind kind,
                           Bytes payload)
{
    struct order order;

    if (kind == FRAME_ORDER && payload_take(payload, &order, sizeof(order))) {
        order_obey(agent, job, &order);
    } else if (kind == FRAME_SAMPLE) {
        struct frame_usage usage = job_measure(agent, job);

        tunnel_send(agent->tunnel, FRAME_USAGE, job->id, &usage, sizeof(usage));
    } else if (kind == FRAME_RELEASE) {
        job_release(agent, job);
    }
}

static void jobs_freeze(struct agent *agent)
{
    if (agent->frozen_arena == NULL)
        agent->frozen_arena = arena_new();
    groups_freeze(agent->groups_fd, agent->spare.runner_pid, &agent->frozen, agent->frozen_arena);
}

static void freeze_answer(struct agent *agent)
{
    jobs_freeze(agent);
    tunnel_send(agent->tunnel, FRAME_DONE, 0, NULL, 0);
}

static void jobs_thaw(struct agent *agent)
{
    preload_attach_sockets();
    groups_thaw(&agent->frozen);
    agent->frozen = (struct string_list){0};
    arena_free(TAKE_POINTER(agent->frozen_arena));
}

static bool processes_are_kept(const struct agent *agent, struct arena *arena)
{
    struct string_list groups = groups_list(agent->groups_fd, agent->spare.runner_pid, arena);
    size_t count = groups.count;

    for (const struct job *job = agent->jobs; job < agent->jobs + agent->job_count; job++)
        count -= !job_is_kept(job) &&
                 string_list_has(&groups, arena_format(arena, "%d", job->runner_pid));
    return count > 0 || agent->session_count > 0;
}

static void agent_quiesce(struct agent *agent)
{
    AUTO_ARENA struct arena *arena = arena_new();
    bool has_processes = processes_are_kept(agent, arena);
    const char *obstacle = has_processes ? text_or_empty(preload_detach_sockets(arena)) : "";

    jobs_freeze(agent);

    struct string_list paths = has_processes ? used_files_list(arena) : (struct string_list){0};

    for (size_t i = 0; i < paths.count; i++)
        tunnel_send(agent->tunnel, FRAME_PATH, 0, paths.items[i],
                    MIN(strlen(paths.items[i]), FRAME_BYTES_MAX));
    tunnel_send(agent->tunnel, FRAME_QUIET, has_processes, obstacle, strlen(obstacle));
    tunnel_mute(agent->tunnel, true);
}

static void largest_kill(struct agent *agent)
{
    pid_t group = groups_kill_largest(agent->groups_fd, agent->spare.runner_pid);

    for (size_t i = 0; i < agent->job_count; i++)
        agent->jobs[i].ran_out_of_memory |= agent->jobs[i].runner_pid == group;
}

static void all_kill(const struct agent *agent)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list groups = groups_list(agent->groups_fd, agent->spare.runner_pid, arena);

    for (size_t i = 0; i < groups.count; i++) {
        pid_t group = (pid_t)strtol(groups.items[i], NULL, 10);
        bool is_spared = false;

        for (size_t j = 0; j < agent->job_count; j++)
            is_spared |= agent->jobs[j].runner_pid == group && agent->jobs[j].runs_no_program;
        if (!is_spared)
            group_kill(agent->groups_fd, group);
    }
    tunnel_send(agent->tunnel, FRAME_DONE, 0, NULL, 0);
}

static bool on_frame(void *context, enum frame_kind kind, uint32_t id, Bytes payload)
{
    struct agent *agent = context;
    struct job *job = job_find(agent, id);
    struct frame_start start;

    if (kind == FRAME_HELLO && payload_take(payload, &agent->hello, sizeof(agent->hello)))
        hello_answer(agent);
    else if (kind == FRAME_START && payload_take(payload, &start, sizeof(start)))
        job_start(agent, id, &start);
    else if (kind == FRAME_FREEZE)
        freeze_answer(agent);
    else if (kind == FRAME_THAW)
        jobs_thaw(agent);
    else if (kind == FRAME_QUIESCE)
        agent_quiesce(agent);
    else if (kind == FRAME_KILL_LARGEST)
        largest_kill(agent);
    else if (kind == FRAME_KILL_ALL)
        all_kill(agent);
    else if (job != NULL)
        job_frame_obey(agent, job, kind, payload);
    return true;
}

/* Frames can add and remove jobs during the wait, so each job is found again by its id. */
static bool agent_turn(struct agent *agent)
{
    struct pollfd waited[HELD_EXECUTORS_MAX + LISTENERS_MAX];
    uint32_t ids[HELD_EXECUTORS_MAX];
    size_t job_count = agent->job_count;
    size_t count = 0;

    for (; count < job_count; count++) {
        waited[count] = (struct pollfd){agent->jobs[count].runner_fd, POLLIN};
        ids[count] = agent->jobs[count].id;
    }
    if (tunnel_count_connections(agent->tunnel) < CONNECTIONS_MAX)
        for (size_t i = 0; i < agent->listener_count; i++)
            waited[count++] = (struct pollfd){agent->listener_fds[i], POLLIN};
    if (!tunnel_turn(agent->tunnel, waited, count, -1))
        return false;

    for (size_t i = 0; i < count; i++) {
        struct job *job = i < job_count ? job_find(agent, ids[i]) : NULL;

        if (waited[i].revents != 0 && job != NULL)
            runner_receive(agent, job);
        else if (waited[i].revents != 0 && i >= job_count)
            connection_accept(agent, waited[i].fd);
    }
    return true;
}

int agent_serve(char *const *links)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct agent *agent = arena_take(arena, sizeof(*agent));

    /* With SIGCHLD ignored, runners and orphans need no reaping. */
    signal(SIGCHLD, SIG_IGN);
    umask(0);
    agent->arena = arena;
    agent->links = links;
    agent->groups_fd = -1;
    agent->tunnel = tunnel_new(on_frame, agent);
    tunnel_connect(agent->tunnel, STDIN_FILENO, STDOUT_FILENO);
    while (agent_turn(agent))
        continue;
    tunnel_free(agent->tunnel);
    return EXIT_SUCCESS;
}
