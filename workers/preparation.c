#include "workers/preparation.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "proto/language.h"
#include "proto/stream.h"
#include "proto/wire.h"
#include "workers/capture.h"
#include "workers/feed.h"
#include "workers/launchers.h"
#include "workers/pipe.h"
#include "workers/plan.h"

/* Whatever the broker granted, a job runs only if this worker can give what the policy asked for.
 */
static int worker_vet(const struct worker *worker, const PbAssignment *assignment,
                      struct error *error)
{
    struct environment declared;
    struct guard guard;

    if (environment_from_message(assignment->environment, assignment->environment_name,
                                 "environment", &declared, error) < 0 ||
        guard_from_message(assignment->execution, &guard, error) < 0 ||
        guard_check_worker(&guard, &declared, &worker->nature, error) < 0)
        return -EACCES;
    return 0;
}

static int inputs_open(struct task *task, const PbJob *job)
{
    struct feed_settings settings = {
        .hold = task->hold,
        .stream = STREAM_STDIN,
        .first = bytes_or_text(job->stdin_bytes, job->stdin),
        .has_more = job->stdin_open,
        .on_refused = task_lose_input,
        .context = task,
    };
    int *fds = task->claim.fds;
    int status = feed_new(task->worker, &settings, &task->stdin_feed, &fds[JOB_FD_STDIN]);

    settings.stream = STREAM_FILES;
    settings.first = bytes_of(NULL, 0);
    settings.has_more = true;
    for (size_t i = 0; status == 0 && task->files_feed == NULL && i < job->n_files; i++)
        if (job->files[i]->chunked)
            status = feed_new(task->worker, &settings, &task->files_feed, &fds[JOB_FD_FILES]);
    return status;
}

static int outputs_open(struct task *task, const PbJob *job)
{
    int *fds = task->claim.fds;
    int status = capture_open(task->capture, STREAM_STDOUT, &fds[JOB_FD_STDOUT]);

    if (status == 0)
        status = capture_open(task->capture, STREAM_STDERR, &fds[JOB_FD_STDERR]);
    if (status < 0 || job->n_fetch == 0)
        return status;

    task->manifest_fd = memfd_create("manifest", MFD_CLOEXEC);
    fds[JOB_FD_MANIFEST] = fcntl(task->manifest_fd, F_DUPFD_CLOEXEC, 0);
    if (fds[JOB_FD_MANIFEST] < 0)
        return -EMFILE;
    return capture_open(task->capture, STREAM_FETCHED, &fds[JOB_FD_FETCHED]);
}

/* An unconfined job has a new folder on the host, which its lane makes and removes. */
static const char *home_choose(const struct worker *worker, struct order *order)
{
    const char *parent = getenv("TMPDIR");
    char suffix[16];

    if (environment_is_confined(&worker->nature))
        return SANDBOX_HOME;
    if (parent == NULL || *parent != '/' || strlen(parent) > sizeof(order->home) / 2)
        parent = "/tmp";
    identifier_random(suffix, sizeof(suffix));
    snprintf(order->home, sizeof(order->home), "%s/sandgate-job-%s", parent, suffix);
    return order->home;
}

static int descriptors_open(struct task *task, const PbJob *job, const PbPlan *plan)
{
    int *fds = task->claim.fds;
    int status = plan_write(plan, &fds[JOB_FD_PLAN]);

    if (status == 0)
        status = inputs_open(task, job);
    if (status == 0)
        status = outputs_open(task, job);
    if (status == 0 && task->claim.order.is_inline)
        status = pipe_open(PIPE_FROM_JOB, &task->note_fd, &fds[JOB_FD_NOTE]);
    return status;
}

static void proxy_prepare(struct task *task, const PbAssignment *assignment,
                          struct plan_setting *setting, struct arena *arena)
{
    struct worker *worker = task->worker;

    worker->broker.ports[1] = (uint16_t)assignment->broker_port;
    task->proxy =
        proxy_new(&worker->proxies, worker->loop, setting->outfit.network, &worker->broker);
    if (task->proxy != NULL)
        proxy_describe(task->proxy, task->claim.order.ports, &setting->variables, arena);
}

int preparation_make(struct task *task, const PbAssignment *assignment, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct worker *worker = task->worker;
    struct order *order = &task->claim.order;
    struct plan_setting setting = {assignment->limits, worker->cores, home_choose(worker, order)};
    PbJob *job = NULL;
    PbPlan *plan = NULL;

    /* Decoded strictly, so that a restriction from a newer broker is never ignored. */
    if (worker_vet(worker, assignment, error) < 0 ||
        wire_decode(arena, PB_JOB, assignment->job, WIRE_REQUEST, &job, error) < 0 ||
        outfit_make(&worker->steward, &lanes_host(worker->lanes)->abilities, assignment, job, arena,
                    &setting.outfit, error) < 0)
        return -EINVAL;

    task->lanes = worker->lanes;
    proxy_prepare(task, assignment, &setting, arena);
    if (plan_make(arena, job, &setting, &plan, error) < 0 ||
        (setting.outfit.layout != NULL &&
         launchers_obtain(worker->launchers, setting.outfit.layout, &task->lanes, error) < 0))
        return -EINVAL;

    task->abilities = lanes_host(task->lanes)->abilities;
    if (!assignment->best_effort && task->abilities.cgroup_version == 0)
        return error_set(error, ERROR_LIMITS_UNENFORCEABLE, "enforcement");

    order->limits = plan_limits(assignment->limits);
    order->has_files = plan->n_files > 0;
    order->is_inline = language_is_inline(language_of(job));
    int status = descriptors_open(task, job, plan);
    return status < 0 ? error_set(error, ERROR_WORKER_LOST, task->hold->job_id, strerror(-status))
                      : 0;
}
