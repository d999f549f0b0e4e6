#include "workers/task/preparation.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/text.h"
#include "proto/codec/wire.h"
#include "proto/model/job.h"
#include "proto/model/language.h"
#include "proto/model/result.h"
#include "proto/model/stream.h"
#include "workers/held/exec_request.h"
#include "workers/io/capture.h"
#include "workers/io/input_stream.h"
#include "workers/io/pipe.h"
#include "workers/plan/plan.h"
#include "workers/task/cell.h"
#include "workers/task/judging.h"
#include "workers/task/pipeline.h"
#include "workers/task/standard_input.h"

/* The compiler's output is not sent until it has ended, so it must fit in a capture without
 * blocking. */
#define COMPILER_OUTPUT_BYTES_MAX (3 * MIB)

/* Whatever the broker granted, a job runs only if this worker can give what the policy asked
 * for. */
static int worker_validate(const struct worker *worker, const PbAssignment *assignment,
                           struct error *error)
{
    struct environment declared;
    struct guard guard;

    if (environment_from_message(assignment->environment, assignment->environment_name,
                                 "environment", &declared, error) < 0 ||
        guard_from_message(assignment->execution, &guard, error) < 0 ||
        guard_check_worker(&guard, &declared, &worker->detected, error) < 0)
        return -EACCES;
    return 0;
}

int preparation_accept(struct task *task, const PbAssignment *assignment, struct error *error)
{
    PbAssignment rest = *assignment;
    const PbLanguage *language = assignment->language;

    if (assignment->needs_gvisor && task->worker->gvisor == NULL)
        return error_set(error, ERROR_GVISOR_UNAVAILABLE, "isolation");
    if (assignment->needs_gvisor)
        task->isolation = task->worker->gvisor;

    /* The job is decoded strictly, so that a restriction from a newer broker is never ignored. */
    if (worker_validate(task->worker, assignment, error) < 0 ||
        wire_decode(task->arena, PB_JOB, assignment->job, WIRE_REQUEST, &task->job, error) < 0)
        return -EINVAL;

    /* The broker's configuration may have changed since it took the job. */
    if (text_is_empty(task->job->language) != (language == NULL) ||
        (language != NULL &&
         (language->n_run == 0 || (language->n_compile > 0 && assignment->compile_limits == NULL &&
                                   !job_is_cell(task->job)))))
        return error_set(error, ERROR_LANGUAGE_UNKNOWN, task->job->language,
                         "'sandgate languages'");

    if (assignment->placement != NULL)
        task->operation = operation_parse(assignment->placement->operation);
    else if (assignment->target != NULL)
        task->operation = operation_parse(assignment->target->operation);
    if (task->operation == OPERATION_UNKNOWN)
        return error_set(error, ERROR_INVALID_VALUE, "operation",
                         "is not one that this worker knows", "Check the broker's version");
    if (assignment->broker_ports != NULL)
        task->worker->proxies.broker.listeners = *assignment->broker_ports;

    const MessageType *type = operation_type_of(task->operation)->request;
    if (type != NULL && wire_decode(task->arena, type, task->job->stdin_bytes, WIRE_REQUEST,
                                    &task->operation_request, error) < 0)
        return -EINVAL;

    rest.job = bytes_of(NULL, 0);
    task->assignment = message_copy(task->arena, &rest);
    task->pipeline = pipeline_new(task->job, task->assignment->language, task->arena);
    return 0;
}

static bool task_is_compiling(const struct task *task)
{
    return pipeline_is_compiling(task->pipeline);
}

static int inputs_open(struct task *task, const PbPlan *plan)
{
    struct input_stream_settings files = task_input_settings(task, STREAM_FILES);
    int *fds = task->run.fds;
    /* A solution replies to its hidden tests on descriptor 2, so that it keeps its standard output.
     */
    int *reply_fd = &fds[text_is_empty(task->job->test_code) ? RUN_STDOUT : RUN_STDERR];
    int status = judging_is_interactive(task) ? judging_connect(task, &fds[RUN_STDIN], reply_fd)
                                              : standard_input_open(task);

    /* The stream is read only up to the end of the files, because standard input comes after
     * them. */
    files.end = files_chunked_bytes(task->job->files, task->job->n_files);
    files.has_more = true;
    if (status == 0 && files.end > 0)
        status = input_stream_new(&files, &task->files_input, &fds[RUN_FILES]);
    if (status < 0 || plan->n_built == 0)
        return status;

    fds[RUN_BUILT] = fcntl(task->pipeline->built_fd, F_DUPFD_CLOEXEC, 0);
    return errno_status(lseek(fds[RUN_BUILT], 0, SEEK_SET));
}

static int outputs_open(struct task *task, const PbPlan *plan, const PbLimits *limits)
{
    struct capture *capture = task_capture(task);
    bool needs_output = pipeline_needs_output(task->pipeline);
    int *fds = task->run.fds;
    /* The output limit does not apply to an operation. Its response has its own bounds, and a
     * forwarded connection has only the 1 GiB of any stream. */
    uint64_t limit_bytes = plan->operation == NULL ? limits->output_kib * KIB : GIB;

    /* A background job has no output limit, because the broker drops its oldest output. */
    if (task->job->background && plan->operation == NULL)
        limit_bytes = CAPTURE_UNLIMITED;
    if (task_is_compiling(task))
        limit_bytes = MIN(limit_bytes, COMPILER_OUTPUT_BYTES_MAX);
    capture_restart(
        capture, &(struct capture_stage){limit_bytes, needs_output ? task->pipeline->actual : NULL,
                                         .only_copies = task->job->omit_passing_output,
                                         .drops_excess = !text_is_empty(task->job->test_code)});

    int status = fds[RUN_STDOUT] < 0 ? capture_open(capture, STREAM_STDOUT, &fds[RUN_STDOUT]) : 0;
    if (status == 0 && fds[RUN_STDERR] < 0)
        status = capture_open(capture, STREAM_STDERR, &fds[RUN_STDERR]);
    if (status < 0 || plan->n_fetch == 0)
        return status;

    return task_is_compiling(task)
               ? shared_file_open("built", &task->pipeline->built_fd, &fds[RUN_FETCHED])
               : capture_open(capture, STREAM_FETCHED, &fds[RUN_FETCHED]);
}

static void on_sandbox_stopped(void *task)
{
    task_stop(task, TASK_STOP_CANCEL);
}

static int held_sandbox_prepare(struct task *task, struct plan_setting *setting,
                                struct error *error)
{
    struct exec_request *request = arena_take(task->arena, sizeof(*request));
    *request = (struct exec_request){&task->run,
                                     task->operation,
                                     task->operation_request,
                                     on_sandbox_stopped,
                                     .parameters.isolation = task->isolation,
                                     .enforced = task->isolation->features.enforced};
    setting->code_folder = task->run.temporary_path = run_temporary_path("/tmp", task->arena);
    if (exec_request_init(request, &setting->resolved, error) < 0)
        return -EINVAL;

    /* A job's checkpoint is taken before its first stage. */
    request->needs_archive &= setting->built == NULL && task->cell_stage == CELL_FIRST_TRY;
    task->request = request;
    return 0;
}

static int new_sandbox_prepare(struct task *task, const struct resolved_profile *resolved,
                               struct error *error)
{
    if (!task->assignment->best_effort && !task->isolation->features.enforces_limits)
        return error_set(error, ERROR_LIMITS_UNENFORCEABLE, "enforcement");

    task->run.layout = resolved->layout;
    task->proxy = proxy_new(&task->worker->proxies, resolved->network);
    proxy_bind_secrets(task->proxy, &resolved->bound_secrets);
    proxy_list_ports(resolved->network, task->run.ports);
    return 0;
}

static int run_fill(struct task *task, const PbPlan *plan)
{
    struct run *run = &task->run;
    const PbJob *job = task->job;

    /* A run in a held sandbox starts later, when the plan's own arena has gone. */
    run->plan = task->request != NULL ? message_copy(task->held_arena = arena_new(), plan) : plan;
    run->is_inline = language_inline_mode(job->language) != NULL && !job->probe;
    run->has_terminal = job->tty != NULL && !task_is_compiling(task);
    if (job->tty != NULL && run->rows == 0)
        run_resize(run, job->tty);
    task->is_interactive = job->tty != NULL || operation_type_of(task->operation)->is_open_ended;
    task->fetches_files = plan->n_fetch > 0;

    int status = inputs_open(task, plan);
    return status < 0 ? status : outputs_open(task, plan, run->limits);
}

static const PbLimits *stage_limits(const struct task *task)
{
    if (task->cell_stage == CELL_STARTING_KERNEL)
        return cell_start_limits(task);
    return task_is_compiling(task) ? task->assignment->compile_limits : task->assignment->limits;
}

int preparation_resolve(struct task *task, struct arena *arena, struct plan_setting *ret_setting,
                        struct error *error)
{
    struct worker *worker = task->worker;
    const struct isolation_features *features = &task->isolation->features;
    const PbAssignment *assignment = task->assignment;
    const PbPlacement *placement = assignment->placement;
    struct plan_setting setting = {
        .limits = stage_limits(task),
        .cores = worker->cores,
        .home = task->isolation->backend->choose_home(arena),
        .user_name = task->isolation->user_name,
        .language = assignment->language,
        .compiles = task_is_compiling(task),
        .starts_kernel = task->cell_stage == CELL_STARTING_KERNEL,
        .built = task->pipeline != NULL ? task->pipeline->built : NULL,
        .operation = task->operation,
        .operation_request = task->operation_request,
    };

    task->run.limits = setting.limits;
    if (isolation_check_limits(task->isolation, setting.limits, error) < 0 ||
        (placement != NULL && isolation_check_held_limits(task->isolation, setting.limits,
                                                          placement->limits, error) < 0) ||
        resolved_profile_make(&worker->host_policy, features, assignment, task->job, task->image,
                              arena, &setting.resolved, error) < 0)
        return -EINVAL;
    proxy_list_variables(setting.resolved.network, &setting.variables, arena);
    setting.certificates = proxies_certificates(&worker->proxies, &setting.resolved.bound_secrets);
    *ret_setting = setting;
    return 0;
}

int preparation_make(struct task *task, struct plan_setting *setting, struct arena *arena,
                     struct error *error)
{
    PbPlan *plan = NULL;
    int status = task->assignment->placement != NULL
                     ? held_sandbox_prepare(task, setting, error)
                     : new_sandbox_prepare(task, &setting->resolved, error);

    if (status < 0 || plan_make(arena, task->job, setting, &plan, error) < 0)
        return -EINVAL;

    status = run_fill(task, plan);
    return status < 0 ? error_set(error, ERROR_WORKER_LOST, task->hold->job_id, strerror(-status))
                      : 0;
}
