#include "workers/preparation.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/text.h"
#include "proto/language.h"
#include "proto/stream.h"
#include "proto/wire.h"
#include "workers/capture.h"
#include "workers/feed.h"
#include "workers/held/visit.h"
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

static int inputs_open(struct task *task, const PbJob *job, const PbPlan *plan)
{
    struct feed_settings settings = {
        .hold = task->hold,
        .stream = STREAM_STDIN,
        .first = text_is_empty(plan->operation) ? bytes_or_text(job->stdin_bytes, job->stdin)
                                                : bytes_of(NULL, 0),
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

/* A new folder's name, for the job's lane to remove afterwards. */
static const char *own_path_choose(struct order *order, const char *parent)
{
    char suffix[16];

    if (parent == NULL || *parent != '/' || strlen(parent) > sizeof(order->own_path) / 2)
        parent = "/tmp";
    identifier_random(suffix, sizeof(suffix));
    snprintf(order->own_path, sizeof(order->own_path), "%s/sandgate-job-%s", parent, suffix);
    return order->own_path;
}

static int descriptors_open(struct task *task, const PbJob *job, const PbPlan *plan)
{
    int *fds = task->claim.fds;
    int status = plan_write(plan, &fds[JOB_FD_PLAN]);

    if (status == 0)
        status = inputs_open(task, job, plan);
    if (status == 0)
        status = outputs_open(task, job);
    if (status == 0 && task->claim.order.is_inline)
        status = pipe_open(PIPE_FROM_JOB, &task->note_fd, &fds[JOB_FD_NOTE]);
    return status;
}

static int held_place_prepare(struct task *task, const PbAssignment *assignment, const PbJob *job,
                              struct plan_setting *setting, struct error *error)
{
    if (task->worker->shelf == NULL)
        return error_set(error, ERROR_SANDBOX_LOST, "sandbox");

    task->abilities = lanes_host(task->worker->lanes)->abilities;
    setting->operation = assignment->placement->operation;
    setting->code_folder = own_path_choose(&task->claim.order, "/tmp");
    return visit_new(task, assignment, job, &setting->outfit, &task->visit, error);
}

static int own_place_prepare(struct task *task, const PbAssignment *assignment,
                             struct plan_setting *setting, struct error *error)
{
    struct worker *worker = task->worker;
    const struct outfit *outfit = &setting->outfit;

    task->lanes = worker->lanes;
    if (outfit->layout != NULL &&
        launchers_obtain(worker->launchers, outfit->layout, &task->lanes, error) < 0)
        return -EINVAL;

    task->abilities = lanes_host(task->lanes)->abilities;
    if (!assignment->best_effort && task->abilities.cgroup_version == 0)
        return error_set(error, ERROR_LIMITS_UNENFORCEABLE, "enforcement");
    if (task->abilities.is_unconfined)
        setting->home = own_path_choose(&task->claim.order, getenv("TMPDIR"));

    task->proxy = proxy_new(&worker->proxies, worker->loop, outfit->network, &worker->broker);
    proxy_list_ports(outfit->network, task->claim.order.ports);
    return 0;
}

int preparation_make(struct task *task, const PbAssignment *assignment, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct worker *worker = task->worker;
    struct order *order = &task->claim.order;
    struct plan_setting setting = {assignment->limits, worker->cores, SANDBOX_HOME};
    PbJob *job = NULL;
    PbPlan *plan = NULL;

    /* Decoded strictly, so that a restriction from a newer broker is never ignored. */
    if (worker_vet(worker, assignment, error) < 0 ||
        wire_decode(arena, PB_JOB, assignment->job, WIRE_REQUEST, &job, error) < 0 ||
        outfit_make(&worker->steward, &lanes_host(worker->lanes)->abilities, assignment, job, arena,
                    &setting.outfit, error) < 0)
        return -EINVAL;

    worker->broker.ports[1] = (uint16_t)assignment->broker_port;
    proxy_list_variables(setting.outfit.network, &setting.variables, arena);
    if ((assignment->placement != NULL
             ? held_place_prepare(task, assignment, job, &setting, error)
             : own_place_prepare(task, assignment, &setting, error)) < 0 ||
        plan_make(arena, job, &setting, &plan, error) < 0)
        return -EINVAL;

    order->limits = plan_limits(assignment->limits);
    order->has_files = plan->n_files > 0;
    order->is_inline = language_is_inline(language_of(job));
    order->has_terminal = job->tty != NULL;
    if (job->tty != NULL)
        lanes_resize(&task->claim, job->tty);
    task->is_interactive = job->tty != NULL || operation_is(plan->operation, CALL_CONNECT);
    int status = descriptors_open(task, job, plan);
    return status < 0 ? error_set(error, ERROR_WORKER_LOST, task->hold->job_id, strerror(-status))
                      : 0;
}
