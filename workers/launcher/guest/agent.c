#include "workers/launcher/guest/agent.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "base/file.h"
#include "workers/launcher/files/apt.h"
#include "workers/launcher/guest/aliases.h"
#include "workers/launcher/guest/filters.h"
#include "workers/launcher/guest/jobs.h"
#include "workers/launcher/guest/preload.h"
#include "workers/launcher/guest/private_mount.h"
#include "workers/launcher/guest/spawner.h"
#include "workers/launcher/guest/used_files.h"
#include "workers/launcher/protocol/step.h"
#include "workers/launcher/sandbox/confine.h"

struct agent {
    struct arena *arena;
    char *const *arguments;
    struct tunnel *tunnel;
    bool has_begun;
    struct frame_hello hello;
    struct host host;
    struct held_context held;
    struct jobs jobs;

    struct arena *frozen_arena; /* NULL unless the jobs are frozen. */
    struct string_list frozen;
};

/* The helpers inherit the command line, and a job's 'pkill -f' should not match it by chance. */
static int arguments_erase(void *context)
{
    for (char *const *word = ((struct agent *)context)->arguments; *word != NULL; word++)
        memset(*word, 0, strlen(*word));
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

/* Says whether one user can look into another's processes. The releases that allow that are the
 * ones in which everybody may read this file. */
static bool proc_is_shared(void)
{
    struct stat facts;

    return stat("/proc/self/environ", &facts) < 0 || (facts.st_mode & S_IROTH) != 0;
}

static int jobs_prepare(void *context)
{
    struct agent *agent = context;
    struct jobs *jobs = &agent->jobs;
    int status = groups_init(&jobs->groups, agent->hello.is_held);

    jobs->host = &agent->host;
    jobs->is_held = agent->hello.is_held;
    jobs->separates_users =
        agent->hello.has_image && !agent->hello.may_share_proc && proc_is_shared();
    jobs->allows_setuid = agent->hello.allows_setuid;
    jobs->pipes.job_user = user_map_inner_id(&agent->host.users);
    return status < 0 ? status : private_mount("tmpfs", "mode=700", &jobs->pipes.folder_fd);
}

static int way_out_open(void *context)
{
    struct agent *agent = context;

    return ports_open(&agent->jobs.ports, agent->hello.ports);
}

/* Every release that needs the filter has a shared /proc too, which is quicker to find out. */
static int empty_writes_answer(void *context)
{
    struct filter filter = filter_for_empty_writes();

    return proc_is_shared() ? filter_load(&filter) : 0;
}

static int libraries_install(void *context)
{
    return preload_install(((struct agent *)context)->jobs.separates_users);
}

/* A setuid program would let another user's job become root. */
static int user_changes_forbid(void *context)
{
    struct agent *agent = context;

    if (!agent->jobs.separates_users)
        return 0;
    agent->host.root_filter = filter_for_real_user();
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -errno : apt_config_create();
}

static int rights_restrict(void *context)
{
    struct agent *agent = context;

    if ((!agent->hello.allows_setuid && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) ||
        prctl(PR_SET_DUMPABLE, 0) < 0)
        return -errno;
    return capabilities_bound(&agent->host);
}

static int agent_hide(void *context)
{
    struct agent *agent = context;

    return agent->hello.has_image ? spawner_start(&agent->host, &agent->jobs.spawner_fd) : 0;
}

static const struct step first_steps[] = {
    {"describe the kernel", host_describe},
    {"mount gVisor's cgroups", jobs_prepare},
    {"erase the agent's arguments", arguments_erase},
    {"install the libraries to preload", libraries_install},
    {"load the filter for empty writes", empty_writes_answer},
    {"open the job's way out", way_out_open},
    {"forbid programs to change their user", user_changes_forbid},
    {"confine the sandbox", rights_restrict},
    {"make the jobs' pid namespace", agent_hide},
    {0},
};

static void hello_answer(struct agent *agent)
{
    struct failure failure = {0};

    if (!TAKE(agent->has_begun, true)) {
        if (aliases_make(agent->arguments + 1, &failure) == 0 &&
            steps_perform(first_steps, agent, &failure) == 0)
            jobs_start_spare(&agent->jobs, &failure);
    } else if (!agent->hello.continues) {
        jobs_abandon(&agent->jobs);
    }
    tunnel_mute(agent->tunnel, false);
    tunnel_send(agent->tunnel, FRAME_READY, 0, &failure, sizeof(failure));
}

static void processes_freeze(struct agent *agent)
{
    if (agent->frozen_arena == NULL)
        agent->frozen_arena = arena_new();
    groups_freeze(&agent->jobs.groups, agent->jobs.spare.runner_pid, &agent->frozen,
                  agent->frozen_arena);
}

static void processes_thaw(struct agent *agent)
{
    preload_attach_sockets();
    groups_thaw(&agent->frozen);
    agent->frozen = (struct string_list){0};
    arena_free(TAKE_POINTER(agent->frozen_arena));
}

static void agent_quiesce(struct agent *agent)
{
    AUTO_ARENA struct arena *arena = arena_new();
    bool has_processes = jobs_keep_processes(&agent->jobs);
    int proc_fd = agent->jobs.groups.proc_fd;
    const char *obstacle =
        has_processes ? text_or_empty(preload_detach_sockets(proc_fd, arena)) : "";

    processes_freeze(agent);

    struct string_list paths =
        has_processes ? used_files_list(proc_fd, arena) : (struct string_list){0};

    for (size_t i = 0; i < paths.count; i++)
        tunnel_send(agent->tunnel, FRAME_PATH, 0, paths.items[i],
                    MIN(strlen(paths.items[i]), FRAME_BYTES_MAX));
    tunnel_send(agent->tunnel, FRAME_QUIET, has_processes, obstacle, strlen(obstacle));
    tunnel_mute(agent->tunnel, true);
}

static bool on_frame(void *context, enum frame_kind kind, uint32_t id, Bytes payload)
{
    struct agent *agent = context;

    if (kind == FRAME_HELLO && payload_take(payload, &agent->hello, sizeof(agent->hello)))
        hello_answer(agent);
    else if (kind == FRAME_FREEZE)
        processes_freeze(agent);
    else if (kind == FRAME_THAW)
        processes_thaw(agent);
    else if (kind == FRAME_QUIESCE)
        agent_quiesce(agent);
    else if (kind == FRAME_KILL_LARGEST)
        jobs_kill_largest(&agent->jobs);
    else if (kind == FRAME_KILL_ALL)
        jobs_kill_all(&agent->jobs);
    else
        jobs_obey(&agent->jobs, kind, id, payload);

    if (kind == FRAME_FREEZE || kind == FRAME_KILL || kind == FRAME_KILL_ALL)
        tunnel_send(agent->tunnel, FRAME_DONE, 0, NULL, 0);
    return true;
}

/* Frames can add and remove jobs during the wait, so each job is found again by its id. */
static bool agent_turn(struct agent *agent)
{
    struct pollfd waited[HELD_EXECUTORS_MAX + LISTENERS_MAX + 1];
    uint32_t ids[HELD_EXECUTORS_MAX];
    struct jobs *jobs = &agent->jobs;
    size_t job_count = jobs->count;

    for (size_t i = 0; i < job_count; i++) {
        waited[i] = (struct pollfd){jobs->running[i].runner_fd, POLLIN};
        ids[i] = jobs->running[i].id;
    }

    size_t count =
        job_count + (agent->has_begun ? ports_wait(&jobs->ports, waited + job_count) : 0);
    waited[count] = (struct pollfd){jobs->spawner_fd, POLLIN};
    if (!tunnel_turn(agent->tunnel, waited, count + 1, -1) || waited[count].revents != 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (waited[i].revents != 0 && i < job_count)
            jobs_receive(jobs, ids[i]);
        else if (waited[i].revents != 0)
            ports_accept(&jobs->ports, waited[i].fd);
    }
    return true;
}

int agent_serve(char *const *arguments)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct agent *agent = arena_take(arena, sizeof(*agent));

    /* With SIGCHLD ignored, runners and orphans need no reaping. */
    signal(SIGCHLD, SIG_IGN);
    umask(0);
    agent->arena = arena;
    agent->arguments = arguments;
    agent->jobs.spawner_fd = -1;
    agent->tunnel = tunnel_new(on_frame, agent);
    agent->jobs.tunnel = agent->jobs.pipes.tunnel = agent->jobs.ports.tunnel = agent->tunnel;
    tunnel_connect(agent->tunnel, STDIN_FILENO, STDOUT_FILENO);
    while (agent_turn(agent))
        continue;
    tunnel_free(agent->tunnel);
    return EXIT_SUCCESS;
}
