#include "workers/task/build_step.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/packet.h"
#include "proto/codec/digest.h"
#include "proto/model/result.h"
#include "workers/isolation/verdict.h"
#include "workers/plan/plan.h"

struct build_step {
    const struct task *task;
    struct arena *arena;
    struct event *done;
    struct event *changed;
    struct held_instance *held; /* NULL once it is gone. */
    struct run run;
    bool has_started;
    PbResult *result;
};

static void step_fail(struct build_step *step, const struct error *error)
{
    step->result = result_from_error(step->task->arena, error);
}

static void on_activity(void *context, const struct activity *activity)
{
}

static void on_ended(void *context, const struct run_report *report)
{
    struct build_step *step = context;
    struct arena *arena = step->task->arena;

    step->result =
        verdict_judge(arena, report, message_copy(arena, &step->held->instance->features.enforced));
    if (step->held->proxy != NULL)
        proxy_report(step->held->proxy, step->result, arena);
    build_step_stop(step);
    event_active(step->changed, EV_TIMEOUT, 0);
}

static void program_start(struct build_step *step)
{
    struct instance *instance = step->held->instance;
    struct error error;

    if (!step->task->assignment->best_effort && !instance->features.enforces_limits) {
        error_set(&error, ERROR_LIMITS_UNENFORCEABLE, "enforcement");
    } else {
        int status = step->held->backend->exec(instance, &step->run);

        if (status == 0)
            return;
        error_set(&error, ERROR_WORKER_LOST, "sandbox", strerror(-status));
    }
    step_fail(step, &error);
    build_step_stop(step);
}

static void on_changed(int fd, short what, void *context)
{
    struct build_step *step = context;
    const struct instance *instance = step->held != NULL ? step->held->instance : NULL;
    struct error error;

    if (instance != NULL && instance->state == INSTANCE_RUNNING && !TAKE(step->has_started, true))
        program_start(step);
    if (instance == NULL || instance->state != INSTANCE_GONE || step->run.control != NULL)
        return;
    error_set(&error, ERROR_WORKER_LOST, "sandbox", "its sandbox ended early");
    if (step->result == NULL)
        step_fail(step, instance->has_started ? &error : &instance->setup_error);
    held_instance_free(TAKE_POINTER(step->held));
    event_active(step->done, EV_TIMEOUT, 0);
}

/* A build keeps what its steps write to /tmp and /sandbox, like any other of its files. */
static int plan_prepare(struct build_step *step, const PbBuildStep *request,
                        struct plan_setting *setting, struct error *error)
{
    const struct task *task = step->task;
    struct worker *worker = task->worker;
    PbJob *job = request->job;
    PbPlan *plan = NULL;

    job->allow_hosts = task->job->allow_hosts;
    job->n_allow_hosts = task->job->n_allow_hosts;
    if (isolation_check_limits(task->isolation, setting->limits, error) < 0 ||
        resolved_profile_make(&worker->host_policy, &task->isolation->features, task->assignment,
                              job, request->image, step->arena, &setting->resolved, error) < 0)
        return -EINVAL;
    setting->resolved.layout->image->fills_tmp = setting->resolved.layout->image->fills_home = true;
    setting->resolved.layout->image->is_volatile = true;
    if (request->forbids_network)
        setting->resolved.network = NULL;
    proxy_list_variables(setting->resolved.network, &setting->variables, step->arena);
    setting->certificates =
        proxies_certificates(&worker->proxies, &setting->resolved.bound_secrets);
    if (plan_make(step->arena, job, setting, &plan, error) < 0)
        return -EINVAL;
    step->run.plan = message_copy(step->arena, plan);
    step->run.job = job;
    return 0;
}

static int step_start(struct build_step *step, const PbBuildStep *request, int log_fd,
                      struct error *error)
{
    struct worker *worker = step->task->worker;
    const PbAssignment *assignment = step->task->assignment;
    struct plan_setting setting = {assignment->limits, worker->cores, SANDBOX_HOME,
                                   step->task->isolation->user_name};
    int *fds = step->run.fds;

    if (plan_prepare(step, request, &setting, error) < 0)
        return -EINVAL;
    fds[RUN_STDIN] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    fds[RUN_STDOUT] = fcntl(log_fd, F_DUPFD_CLOEXEC, 0);
    fds[RUN_STDERR] = fcntl(log_fd, F_DUPFD_CLOEXEC, 0);

    int status = fds[RUN_STDIN] < 0 || fds[RUN_STDOUT] < 0 || fds[RUN_STDERR] < 0
                     ? errno_status(-1)
                     : step->task->isolation->backend->held->create(request->folder);
    if (status < 0)
        return error_set(error, ERROR_WORKER_LOST, "sandbox", strerror(-status));

    struct held_instance_parameters parameters = {
        setting.resolved.layout,
        assignment->limits,
        (PbNetwork *)setting.resolved.network,
        {assignment->limits->disk_mib * MIB, assignment->target->reserve_bytes}};
    digest_of(bytes_of_text(assignment->owner), parameters.disk.owner_digest);
    parameters.isolation = step->task->isolation;
    if (held_instance_new(&worker->proxies, request->folder, &parameters, step->changed,
                          &step->held, error) < 0)
        return -EINVAL;
    proxy_bind_secrets(step->held->proxy, &setting.resolved.bound_secrets);
    return 0;
}

struct build_step *build_step_new(const struct task *task, const PbBuildStep *request, int log_fd,
                                  struct event *done)
{
    struct arena *arena = arena_new();
    struct build_step *step = arena_take(arena, sizeof(*step));
    struct error error;

    *step = (struct build_step){task, arena, done, timer_new(task->worker->loop, on_changed, step)};
    step->run = (struct run){.assignment = task->assignment,
                             .limits = task->assignment->limits,
                             .temporary_path = "",
                             .on_activity = on_activity,
                             .on_ended = on_ended,
                             .context = step,
                             .arena = arena};
    for (enum run_stream stream = 0; stream < RUN_STREAM_COUNT; stream++)
        step->run.fds[stream] = -1;
    if (step_start(step, request, log_fd, &error) < 0) {
        step_fail(step, &error);
        event_active(done, EV_TIMEOUT, 0);
    }
    return step;
}

void build_step_free(struct build_step *step)
{
    if (step == NULL)
        return;
    held_instance_free(step->held);
    fds_release(step->run.fds, RUN_STREAM_COUNT);
    loop_forget(&step->changed);
    arena_free(step->arena);
}

void build_step_stop(struct build_step *step)
{
    if (step->held != NULL)
        step->held->backend->stop(step->held->instance);
}

PbResult *build_step_result(const struct build_step *step)
{
    return step->held == NULL ? step->result : NULL;
}
