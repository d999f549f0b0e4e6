#include "workers/preparation.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/text.h"
#include "proto/language.h"
#include "proto/result.h"
#include "proto/stream.h"
#include "proto/wire.h"
#include "workers/capture.h"
#include "workers/held/exec_request.h"
#include "workers/input_stream.h"
#include "workers/launchers.h"
#include "workers/pipe.h"
#include "workers/pipeline.h"
#include "workers/plan.h"
#include "workers/warm_pool.h"

/* It is only read when the compiler has ended, so it must not fill a capture. */
#define COMPILER_OUTPUT_BYTES_MAX (3 * MIB)

/* Whatever the broker granted, a job runs only if this worker can give what the policy asked
 * for. */
static int worker_vet(const struct worker *worker, const PbAssignment *assignment,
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

    /* Decoded strictly, so that a restriction from a newer broker is never ignored. */
    if (worker_vet(task->worker, assignment, error) < 0 ||
        wire_decode(task->arena, PB_JOB, assignment->job, WIRE_REQUEST, &task->job, error) < 0)
        return -EINVAL;

    /* The broker's configuration may have changed since it took the job. */
    if (text_is_empty(task->job->language) != (language == NULL) ||
        (language != NULL &&
         (language->n_run == 0 || (language->n_compile > 0 && assignment->compile_limits == NULL))))
        return error_set(error, ERROR_LANGUAGE_UNKNOWN, task->job->language,
                         "'sandgate languages'");

    rest.job = bytes_of(NULL, 0);
    task->assignment = message_copy(task->arena, &rest);
    task->pipeline = pipeline_new(task->job, task->assignment->language, task->arena);
    return 0;
}

static bool task_is_compiling(const struct task *task)
{
    return task->pipeline != NULL && task->pipeline->is_compiling;
}

static void stdin_choose(const struct task *task, const PbPlan *plan,
                         struct input_stream_settings *settings)
{
    const PbCase *item = pipeline_case(task->pipeline);
    const PbJob *job = task->job;

    if (item != NULL) {
        settings->first = bytes_of(item->stdin, strlen(item->stdin));
        settings->has_more = item->stdin_size > 0;
        settings->start = task->pipeline->case_offset;
        settings->end = settings->start + item->stdin_size;
    } else if (!task_is_compiling(task)) {
        settings->stream = STREAM_STDIN;
        settings->has_more = job->stdin_open;
        if (text_is_empty(plan->operation))
            settings->first = bytes_or_text(job->stdin_bytes, job->stdin);
    }
}

static int inputs_open(struct task *task, const PbPlan *plan)
{
    struct input_stream_settings files = {task->hold, STREAM_FILES, .on_refused = task_lose_input,
                                          .context = task};
    struct input_stream_settings input = files;
    int *fds = task->run.fds;

    stdin_choose(task, plan, &input);
    int status = input_stream_new(task->worker, &input, &task->stdin_input, &fds[JOB_FD_STDIN]);

    /* It stops where the files do, since what the cases expect comes next. */
    files.end = files_chunked_bytes(task->job->files, task->job->n_files);
    files.has_more = true;
    if (status == 0 && files.end > 0)
        status = input_stream_new(task->worker, &files, &task->files_input, &fds[JOB_FD_FILES]);
    if (status < 0 || plan->n_built == 0)
        return status;

    fds[JOB_FD_BUILT] = fcntl(task->pipeline->built_fd, F_DUPFD_CLOEXEC, 0);
    return errno_status(lseek(fds[JOB_FD_BUILT], 0, SEEK_SET));
}

/* A file in memory, with a second descriptor for the sandbox. */
static int shared_file_open(const char *name, int *ret_own_fd, int *ret_job_fd)
{
    *ret_own_fd = memfd_create(name, MFD_CLOEXEC);
    *ret_job_fd = fcntl(*ret_own_fd, F_DUPFD_CLOEXEC, 0);
    return *ret_job_fd < 0 ? -EMFILE : 0;
}

static int outputs_open(struct task *task, const PbPlan *plan, const PbLimits *limits)
{
    struct capture *capture = task_capture(task);
    const PbCase *item = pipeline_case(task->pipeline);
    int *fds = task->run.fds;
    /* A call's response has bounds of its own, and a connection has only those of any stream. */
    uint64_t limit_bytes = text_is_empty(plan->operation) ? limits->output_kib * KIB : GIB;

    /* The broker drops a background job's oldest output. */
    if (task->job->background && text_is_empty(plan->operation))
        limit_bytes = CAPTURE_UNLIMITED;
    capture_restart(capture,
                    task_is_compiling(task) ? MIN(limit_bytes, COMPILER_OUTPUT_BYTES_MAX)
                                            : limit_bytes,
                    item != NULL && item->expectation_case != 0 ? task->pipeline->actual : NULL);

    int status = capture_open(capture, STREAM_STDOUT, &fds[JOB_FD_STDOUT]);
    if (status == 0)
        status = capture_open(capture, STREAM_STDERR, &fds[JOB_FD_STDERR]);
    if (status < 0 || plan->n_fetch == 0)
        return status;

    status = shared_file_open("manifest", &task->manifest_fd, &fds[JOB_FD_MANIFEST]);
    if (status < 0)
        return status;
    return task_is_compiling(task)
               ? shared_file_open("built", &task->pipeline->built_fd, &fds[JOB_FD_FETCHED])
               : capture_open(capture, STREAM_FETCHED, &fds[JOB_FD_FETCHED]);
}

/* A new folder's name, for the job's executor to remove afterwards. */
static const char *own_path_choose(struct order *order, const char *parent)
{
    char suffix[16];

    if (parent == NULL || *parent != '/' || strlen(parent) > sizeof(order->own_path) / 2)
        parent = "/tmp";
    identifier_random(suffix, sizeof(suffix));
    snprintf(order->own_path, sizeof(order->own_path), "%s/sandgate-job-%s", parent, suffix);
    return order->own_path;
}

static int descriptors_open(struct task *task, const PbPlan *plan, const PbLimits *limits)
{
    int *fds = task->run.fds;
    int status = plan_write(plan, &fds[JOB_FD_PLAN]);

    if (status == 0)
        status = inputs_open(task, plan);
    if (status == 0)
        status = outputs_open(task, plan, limits);
    if (status == 0 && task->run.order.is_inline)
        status = pipe_open(PIPE_FROM_JOB, &task->note_fd, &fds[JOB_FD_NOTE]);
    return status;
}

static int held_place_prepare(struct task *task, const PbAssignment *assignment, const PbJob *job,
                              struct plan_setting *setting, struct error *error)
{
    if (task->worker->sandbox_store == NULL)
        return error_set(error, ERROR_SANDBOX_LOST, "sandbox");

    task->features = executors_host(task->worker->executors)->features;
    setting->operation = assignment->placement->operation;
    setting->code_folder = own_path_choose(&task->run.order, "/tmp");
    if (exec_request_new(task, assignment, job, &setting->resolved, &task->request, error) < 0)
        return -EINVAL;

    /* The checkpoint came before the compiler. */
    task->request->needs_archive &= setting->built == NULL;
    return 0;
}

static int own_place_prepare(struct task *task, const PbAssignment *assignment,
                             struct plan_setting *setting, struct error *error)
{
    struct worker *worker = task->worker;
    const struct resolved_profile *resolved = &setting->resolved;

    task->executors = resolved->layout != NULL
                          ? launchers_obtain(worker->launchers, resolved->layout)
                          : worker->executors;
    task->features = executors_host(worker->executors)->features;
    if (!assignment->best_effort && task->features.cgroup_version == 0)
        return error_set(error, ERROR_LIMITS_UNENFORCEABLE, "enforcement");
    if (task->features.is_unconfined)
        setting->home = own_path_choose(&task->run.order, getenv("TMPDIR"));

    task->proxy = proxy_new(&worker->proxies, worker->loop, resolved->network, &worker->broker);
    proxy_list_ports(resolved->network, task->run.order.ports);
    return 0;
}

static int image_prepare(struct task *task, struct plan_setting *setting, struct error *error)
{
    const PbImage *image = setting->resolved.image;

    if (image == NULL)
        return 0;
    if (image_lock(setting->resolved.layout->image->folder, LOCK_SH, &task->image_lock_fd) < 0)
        return error_set(error, ERROR_IMAGE_MISSING, task->assignment->image);

    /* Its later stages get this very image. */
    task->assignment->image = task->image = image_reference(image, task->arena);
    setting->code_folder = SANDBOX_HOME;
    if (!text_is_empty(image->cwd))
        setting->home = image->cwd;
    return 0;
}

/* With a profile's folders, programs, secrets or network, a job starts cold. */
static void warm_pool_seek(struct task *task, const PbPlan *plan)
{
    struct worker *worker = task->worker;

    if (task->executors != worker->executors || task->features.is_unconfined ||
        task->assignment->profile.len > 0 || task->proxy != NULL)
        return;

    struct executors *warm = warm_pool_offer(worker->warm_pool, task->assignment, task->job, plan,
                                             worker->host_policy.honours_shortcuts);
    task->is_warm = warm != NULL;
    if (task->is_warm)
        task->executors = warm;
}

static void order_fill(struct task *task, const PbPlan *plan, const PbLimits *limits)
{
    struct order *order = &task->run.order;
    const PbJob *job = task->job;

    order->limits = plan_limits(limits);
    order->has_files = plan->n_files > 0;
    order->is_inline = language_inline_mode(job->language) != NULL && !job->probe;
    order->has_terminal = job->tty != NULL && !task_is_compiling(task);
    if (job->tty != NULL && order->rows == 0)
        executors_resize(&task->run, job->tty);
    task->is_interactive = job->tty != NULL || operation_is(plan->operation, CALL_CONNECT);
}

/* Affinity can hold a job only to whole processors. */
static int cpus_check(const struct task *task, const PbLimits *limits, struct error *error)
{
    if (executors_host(task->worker->executors)->features.cgroup_has_cpu ||
        limits->cpus == (double)(uint32_t)limits->cpus)
        return 0;
    return error_set(error, ERROR_CPUS_UNENFORCEABLE, "cpus");
}

int preparation_make(struct task *task, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct worker *worker = task->worker;
    const PbAssignment *assignment = task->assignment;
    PbPlan *plan = NULL;
    struct plan_setting setting = {
        .limits = task_is_compiling(task) ? assignment->compile_limits : assignment->limits,
        .cores = worker->cores,
        .home = SANDBOX_HOME,
        .language = assignment->language,
        .compiles = task_is_compiling(task),
        .built = task->pipeline != NULL ? task->pipeline->built : NULL,
    };

    if (cpus_check(task, setting.limits, error) < 0 ||
        (assignment->placement != NULL && assignment->placement->limits != NULL &&
         cpus_check(task, assignment->placement->limits, error) < 0) ||
        resolved_profile_make(&worker->host_policy, &executors_host(worker->executors)->features,
                              assignment, task->job, arena, &setting.resolved, error) < 0 ||
        image_prepare(task, &setting, error) < 0)
        return -EINVAL;

    if (assignment->broker_ports != NULL)
        worker->broker.listeners = *assignment->broker_ports;
    proxy_list_variables(setting.resolved.network, &setting.variables, arena);
    int status = assignment->placement != NULL
                     ? held_place_prepare(task, assignment, task->job, &setting, error)
                     : own_place_prepare(task, assignment, &setting, error);
    if (status < 0 || plan_make(arena, task->job, &setting, &plan, error) < 0)
        return -EINVAL;

    warm_pool_seek(task, plan);
    order_fill(task, plan, setting.limits);
    status = descriptors_open(task, plan, setting.limits);
    return status < 0 ? error_set(error, ERROR_WORKER_LOST, task->hold->job_id, strerror(-status))
                      : 0;
}
