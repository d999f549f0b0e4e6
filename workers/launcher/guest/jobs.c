#include "workers/launcher/guest/jobs.h"

#include <string.h>

#include "base/file.h"
#include "base/packet.h"
#include "base/text.h"
#include "workers/launcher/files/account.h"
#include "workers/launcher/files/sudoers.h"
#include "workers/launcher/guest/spawner.h"
#include "workers/launcher/protocol/step.h"

/* Empty groups are removed each time that this many jobs have run. */
#define SWEEP_JOBS 64

/* Takes a packet from a runner's socket. If it is JOINING, this puts its sender in the group. */
static int report_receive(const struct jobs *jobs, int runner_fd, struct report *report,
                          pid_t *ret_group)
{
    AUTO_FD int fd = -1;
    int status = packet_receive(runner_fd, report, sizeof(*report), &fd, 1);

    return status == 0 && report->kind == REPORT_JOINING ? group_admit(&jobs->groups, fd, ret_group)
                                                         : status;
}

static int runner_start(const struct jobs *jobs, bool is_hidden, struct job *ret_job,
                        struct failure *failure)
{
    AUTO_FD int fd = -1;
    AUTO_FD int far_fd = -1;
    struct report ready = {REPORT_JOINING};
    pid_t pid = 0;
    int status = packet_pair(&fd, &far_fd);

    if (status == 0)
        status = spawner_run(jobs->host, is_hidden ? -1 : jobs->spawner_fd, far_fd);
    fd_release(&far_fd);
    while (status == 0 && ready.kind == REPORT_JOINING)
        status = report_receive(jobs, fd, &ready, &pid);
    if (status < 0)
        return failure_note(failure, status, "start the job's runner", NULL);
    if (ready.kind != REPORT_READY) {
        *failure = ready.failure;
        return -ECANCELED;
    }
    *ret_job = (struct job){.runner_pid = pid, .runner_fd = TAKE_FD(fd), .is_hidden = is_hidden};
    return 0;
}

int jobs_start_spare(struct jobs *jobs, struct failure *failure)
{
    return runner_start(jobs, false, &jobs->spare, failure);
}

static struct job *job_find(struct jobs *jobs, uint32_t id)
{
    for (size_t i = 0; i < jobs->count; i++)
        if (jobs->running[i].id == id)
            return &jobs->running[i];
    return NULL;
}

static void job_remove(struct jobs *jobs, struct job *job)
{
    fd_release(&job->runner_fd);
    *job = jobs->running[--jobs->count];
}

/* Whether a job's processes go on under another supervisor. A job that somebody waited for ends,
 * as it would if the sandbox kept no processes. */
static bool job_is_kept(const struct job *job)
{
    return job->is_background || job->has_ended;
}

void jobs_abandon(struct jobs *jobs)
{
    while (jobs->count > 0) {
        if (!job_is_kept(&jobs->running[0]))
            group_kill(&jobs->groups, jobs->running[0].runner_pid);
        job_remove(jobs, &jobs->running[0]);
    }
    tunnel_abandon_streams(jobs->tunnel);
}

/* Says whether there are processes that earlier jobs left, or that belong to a job that counts. */
static bool processes_exist(const struct jobs *jobs, bool (*counts)(const struct job *job))
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list groups = groups_list(&jobs->groups, jobs->spare.runner_pid, arena);
    size_t count = groups.count;

    for (const struct job *job = jobs->running; job < jobs->running + jobs->count; job++)
        count -=
            !counts(job) && string_list_has(&groups, arena_format(arena, "%d", job->runner_pid));
    return count > 0;
}

bool jobs_keep_processes(const struct jobs *jobs)
{
    return processes_exist(jobs, job_is_kept) || jobs->session_count > 0;
}

static int runner_release(struct jobs *jobs, const struct job *job, const struct frame_start *start)
{
    int fds[JOB_FD_COUNT];

    memset(fds, -1, sizeof(fds));
    int status = jobs->count < HELD_EXECUTORS_MAX ? 0 : -EAGAIN;
    if (status == 0)
        status = ports_open(&jobs->ports, start->order.ports);
    /* The job may have one task too many, so that the supervisor can see that it passed its limit.
     */
    if (status == 0)
        status = group_limit(&jobs->groups, job->runner_pid, start->order.limits.tasks + 1);
    if (status == 0)
        status = pipes_open(&jobs->pipes, job->id, start->fd_mask, fds);
    if (status == 0)
        status = packet_send(job->runner_fd, start, sizeof(*start), fds, JOB_FD_COUNT);
    fds_release(fds, JOB_FD_COUNT);
    return status;
}

/* A job may have killed the spare runner. That shows as something to read. */
static int spare_ensure(struct jobs *jobs, struct failure *failure)
{
    if (jobs->spare.runner_pid != 0 && !fd_await_readable(jobs->spare.runner_fd, 0) &&
        group_count_tasks(&jobs->groups, jobs->spare.runner_pid) > 0)
        return 0;
    if (TAKE(jobs->spare.runner_pid, 0) != 0)
        fd_release(&jobs->spare.runner_fd);
    return jobs_start_spare(jobs, failure);
}

static bool job_is_visible(const struct job *job)
{
    return !job->is_hidden;
}

/* A job that has ended counts until it is released, because its files are still being fetched. */
static bool user_is_present(const struct jobs *jobs)
{
    for (size_t i = 0; i < jobs->count; i++)
        if (job_is_visible(&jobs->running[i]))
            return true;
    return processes_exist(jobs, job_is_visible);
}

static bool user_may_be_root(const struct jobs *jobs, uid_t user)
{
    return user == 0 || (jobs->allows_setuid && sudoers_allow_all(user));
}

static bool user_may_join(const struct jobs *jobs, uid_t user)
{
    return user_may_be_root(jobs, user) &&
           (jobs->has_several_users || user_may_be_root(jobs, jobs->user));
}

static int user_admit(struct jobs *jobs, const char *name, struct frame_ended *failed)
{
    AUTO_ARENA struct arena *arena = arena_new();
    uid_t user = 0;
    gid_t group = 0;
    int status = text_is_empty(name) ? 0 : account_find(name, arena, &user, &group);

    if (status < 0) {
        failed->ending = ENDING_USER_FAILED;
        return failure_note(&failed->failure, status, "become", name);
    }

    bool has_others = (user != jobs->user || jobs->has_several_users) && user_is_present(jobs);
    if (has_others && !user_may_join(jobs, user))
        return failure_note(&failed->failure, -EBUSY, STEP_SHARED_PROC,
                            account_user_name(jobs->user, arena));
    jobs->user = user;
    jobs->has_several_users = has_others;
    return 0;
}

static int runner_obtain(struct jobs *jobs, const struct order *order, struct job *ret_job,
                         struct frame_ended *failed)
{
    bool separates = jobs->separates_users && jobs->is_held;

    if (separates && order->is_operation)
        return runner_start(jobs, true, ret_job, &failed->failure);
    if ((separates && user_admit(jobs, order->user, failed) < 0) ||
        (jobs->is_held && spare_ensure(jobs, &failed->failure) < 0))
        return -ECANCELED;
    *ret_job = TAKE(jobs->spare, (struct job){0});
    return 0;
}

static void runner_discard(const struct jobs *jobs, struct job *job)
{
    if (job->runner_pid != 0)
        group_kill(&jobs->groups, job->runner_pid);
    fd_release(&job->runner_fd);
}

/* Returns whether the job's session had state. A background job leaves none. */
static bool session_enter(struct jobs *jobs, const struct order *order)
{
    for (size_t i = 0; i < jobs->session_count; i++)
        if (jobs->session_keys[i] == order->session_key)
            return true;
    if (order->session_key != 0 && !order->is_background && jobs->session_count < SESSIONS_MAX)
        jobs->session_keys[jobs->session_count++] = order->session_key;
    return false;
}

static void job_start(struct jobs *jobs, uint32_t id, const struct frame_start *start)
{
    struct frame_ended failed = {ENDING_SETUP_FAILED};
    struct job job = {.runner_fd = -1};
    int status = runner_obtain(jobs, &start->order, &job, &failed);

    job.id = id;
    if (status < 0 || failure_note(&failed.failure, runner_release(jobs, &job, start),
                                   "start the job", NULL) < 0) {
        runner_discard(jobs, &job);
        for (enum job_fd fd = 0; fd < JOB_FD_COUNT; fd++)
            tunnel_send(jobs->tunnel, FRAME_END, STREAM_ID(id, fd), NULL, 0);
        tunnel_send(jobs->tunnel, FRAME_ENDED, id, &failed, sizeof(failed));
        return;
    }
    job.knew_session = session_enter(jobs, &start->order);
    job.runs_no_program = start->order.writes_only_that;
    job.is_background = start->order.is_background;
    jobs->running[jobs->count++] = job;
}

static struct frame_usage job_measure(const struct jobs *jobs, const struct job *job)
{
    struct frame_usage usage = group_measure(&jobs->groups, job->runner_pid);

    usage.ran_out_of_memory = job->ran_out_of_memory;
    return usage;
}

static void job_end(struct jobs *jobs, struct job *job, const struct report *report)
{
    struct frame_ended ended = {report->outcome.ending, report->outcome.wait_status,
                                .usage = job_measure(jobs, job), .failure = report->failure};

    job->has_ended = true;
    ended.knew_session = job->knew_session;
    ended.has_leftovers = ended.usage.tasks > 0 && jobs->is_held && !job->was_stopped &&
                          ended.ending != ENDING_SANDBOX_DIED;
    if (ended.usage.tasks > 0 && !ended.has_leftovers)
        group_kill(&jobs->groups, job->runner_pid);
    /* The program itself was a task too. */
    ended.usage.tasks++;
    ended.usage.resident_bytes = report->outcome.memory_peak_bytes;
    stream_cut(jobs->tunnel, STREAM_ID(job->id, JOB_FD_STDOUT));
    stream_cut(jobs->tunnel, STREAM_ID(job->id, JOB_FD_STDERR));
    stream_cut(jobs->tunnel, STREAM_ID(job->id, JOB_FD_NOTE));
    tunnel_send(jobs->tunnel, FRAME_ENDED, job->id, &ended, sizeof(ended));
}

void jobs_receive(struct jobs *jobs, uint32_t id)
{
    struct job *job = job_find(jobs, id);
    struct report report;

    if (job == NULL)
        return;
    if (report_receive(jobs, job->runner_fd, &report, &job->runner_pid) < 0) {
        fd_release(&job->runner_fd);
        job_end(jobs, job, &(struct report){.outcome.ending = ENDING_SANDBOX_DIED});
    } else if (report.kind == REPORT_ENDED) {
        job_end(jobs, job, &report);
    } else if (report.kind == REPORT_PROCESS) {
        tunnel_send(jobs->tunnel, FRAME_PROCESS, job->id, &report.process_id, sizeof(int32_t));
    } else if (report.kind != REPORT_JOINING) {
        tunnel_send(jobs->tunnel, report.kind == REPORT_STARTED ? FRAME_STARTED : FRAME_COLLECTED,
                    job->id, NULL, 0);
    }
}

static void job_kill(const struct jobs *jobs, struct job *job)
{
    job->was_stopped = true;
    group_kill(&jobs->groups, job->runner_pid);
}

static void order_obey(const struct jobs *jobs, struct job *job, const struct order *order)
{
    if (order->kind == ORDER_STOP)
        job_kill(jobs, job);
    else
        packet_send(job->runner_fd, order, sizeof(*order), NULL, 0);
}

/* The next runner is started now, while nobody waits for it. */
static void job_release(struct jobs *jobs, struct job *job)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct failure unused;

    if (job->id % SWEEP_JOBS == 0)
        groups_list(&jobs->groups, jobs->spare.runner_pid, arena);
    job_remove(jobs, job);
    if (jobs->is_held && jobs->spare.runner_pid == 0)
        jobs_start_spare(jobs, &unused);
}

void jobs_obey(struct jobs *jobs, enum frame_kind kind, uint32_t id, Bytes payload)
{
    struct job *job = job_find(jobs, id);
    struct frame_start start;
    struct order order;

    if (kind == FRAME_START && payload_take(payload, &start, sizeof(start)))
        job_start(jobs, id, &start);
    if (job == NULL)
        return;
    if (kind == FRAME_ORDER && payload_take(payload, &order, sizeof(order))) {
        order_obey(jobs, job, &order);
    } else if (kind == FRAME_SAMPLE) {
        struct frame_usage usage = job_measure(jobs, job);

        tunnel_send(jobs->tunnel, FRAME_USAGE, job->id, &usage, sizeof(usage));
    } else if (kind == FRAME_KILL) {
        job_kill(jobs, job);
    } else if (kind == FRAME_RELEASE) {
        job_release(jobs, job);
    }
}

void jobs_kill_largest(struct jobs *jobs)
{
    pid_t group = groups_kill_largest(&jobs->groups, jobs->spare.runner_pid);

    for (size_t i = 0; i < jobs->count; i++)
        jobs->running[i].ran_out_of_memory |= jobs->running[i].runner_pid == group;
}

void jobs_kill_all(const struct jobs *jobs)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list groups = groups_list(&jobs->groups, jobs->spare.runner_pid, arena);

    for (size_t i = 0; i < groups.count; i++) {
        pid_t group = (pid_t)strtol(groups.items[i], NULL, 10);
        bool is_spared = false;

        for (size_t j = 0; j < jobs->count; j++)
            is_spared |= jobs->running[j].runner_pid == group && jobs->running[j].runs_no_program;
        if (!is_spared)
            group_kill(&jobs->groups, group);
    }
}
