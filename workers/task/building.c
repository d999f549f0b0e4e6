#include "workers/task/building.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/packet.h"
#include "base/text.h"
#include "proto/codec/digest.h"
#include "proto/model/result.h"
#include "workers/task/build_step.h"
#include "workers/task/provision.h"
#include "workers/task/stage.h"
#include "workers/task/standard_input.h"

struct building {
    struct builder_process *process;
    const PbBuilderReport *report; /* NULL until the builder has ended. */
    struct build_step *step;       /* NULL between steps. */
    struct event *step_done;
    int log_fd;
    PbResult *result; /* Collects what the steps' results say. */
};

static void output_limit_restart(const struct task *task)
{
    capture_restart(task->capture,
                    &(struct capture_stage){task->assignment->limits->output_kib * KIB});
}

/* The result of a build that failed in a step says how that step ended. */
static PbResult *result_make(struct task *task)
{
    struct building *building = task->building;
    const PbBuilderReport *report = building->report;
    PbResult *result = building->result;

    if (report->image != NULL) {
        task->made_image = message_copy(task->arena, report->image);
        result->image = image_reference(report->image, task->arena);
        result->verdict = VERDICT_OK;
        result->ending_case = PB_RESULT_ENDING_EXIT_CODE;
        result->exit_code = EXIT_SUCCESS;
        return result;
    }
    if (task->stop != TASK_STOP_NONE)
        return stage_result_when_stopped(task);

    struct error error;
    error_from_message(&error, report->error);
    result->error = error_to_message(&error, task->arena);
    if (text_equal(result->verdict, VERDICT_OK)) {
        result->verdict = result_from_error(task->arena, &error)->verdict;
        result->ending_case = 0;
    }
    return result;
}

static void building_conclude(struct task *task)
{
    int fds[OUTPUT_STREAM_COUNT];

    capture_finish(task->capture, fds);
    fds_release(fds, OUTPUT_STREAM_COUNT);
    task->result = result_make(task);
    building_end(task);
    stage_clear(task);
    event_del(task->next_stage);
    task_conclude(task);
}

static void result_adopt(PbResult *whole, const PbResult *step, struct arena *arena)
{
    whole->verdict = step->verdict;
    whole->ending_case = step->ending_case;
    whole->exit_code = step->exit_code;
    whole->enforced = step->enforced;
    for (size_t i = 0; i < step->n_network_denied && whole->n_network_denied < NETWORK_DENIALS_MAX;
         i++)
        ARENA_APPEND(arena, whole->network_denied, whole->n_network_denied,
                     step->network_denied[i]);
    if (step->usage == NULL)
        return;
    whole->usage->wall_ms += step->usage->wall_ms;
    whole->usage->cpu_ms += step->usage->cpu_ms;
    if (step->usage->memory_peak_mib > whole->usage->memory_peak_mib)
        whole->usage->memory_peak_mib = step->usage->memory_peak_mib;
}

static void on_step_done(int fd, short what, void *context)
{
    struct task *task = context;
    struct building *building = task->building;
    PbResult *result = build_step_result(building->step);

    build_step_free(TAKE_POINTER(building->step));
    if (task->stop == TASK_STOP_OUTPUT_LIMIT) {
        task->stop = TASK_STOP_NONE;
        result->verdict = VERDICT_OUTPUT_LIMIT;
        result->ending_case = 0;
        result->error = NULL;
    }
    result_adopt(building->result, result, task->arena);
    output_limit_restart(task);
    if (building->report != NULL)
        building_conclude(task);
    else if (task->stop != TASK_STOP_NONE)
        builder_process_stop(building->process);
    else
        builder_process_answer(building->process, result);
}

static void on_step(void *context, const PbBuildStep *request)
{
    struct task *task = context;
    struct building *building = task->building;

    if (task->stop == TASK_STOP_NONE)
        building->step = build_step_new(task, request, building->log_fd, building->step_done);
}

static void on_done(void *context, const PbBuilderReport *report)
{
    struct task *task = context;

    task->building->report = report;
    if (task->building->step != NULL)
        build_step_stop(task->building->step);
    else
        building_conclude(task);
}

/* A step may be reused only if it had the same rights and the same kind of kernel, because its
 * outcome can depend on them. */
static char *cache_scope_make(const struct task *task, struct arena *arena)
{
    PbAssignment *scope = pb_assignment_new(arena);

    scope->owner = task->assignment->owner;
    scope->profile = task->assignment->profile;
    scope->runtimes = task->job->allow_hosts;
    scope->n_runtimes = task->job->n_allow_hosts;

    char *digest = digest_of(message_pack(arena, scope), arena_take(arena, DIGEST_TEXT_SIZE));
    const struct isolation *isolation = task->isolation;
    if (isolation->backend->identify_kernel == NULL)
        return digest;
    return arena_format(arena, "%s %s", digest,
                        isolation->backend->identify_kernel(isolation, arena));
}

static PbBuilderOrder *order_make(const struct task *task, struct arena *arena)
{
    PbBuilderOrder *order = pb_builder_order_new(arena);

    order->target = task->assignment->target;
    order->images = task->assignment->images;
    order->n_images = task->assignment->n_images;
    if (task->operation == OPERATION_ADD_IMAGE) {
        order->work_case = PB_BUILDER_ORDER_WORK_ADD;
        order->add = task->operation_request;
    } else if (task->operation == OPERATION_BUILD_IMAGE) {
        order->work_case = PB_BUILDER_ORDER_WORK_BUILD;
        order->build = task->operation_request;
        order->cache_scope = cache_scope_make(task, arena);
    } else {
        order->work_case = PB_BUILDER_ORDER_WORK_COMMIT;
        order->commit = task->job->sandbox;
        order->sandbox_has_image = task->image != NULL;
        order->sandbox_folder = (char *)provision_sandbox_folder(task, arena);
    }
    return order;
}

static int request_check(const struct task *task, struct error *error)
{
    const PbAssignment *assignment = task->assignment;

    if (task->isolation->backend->held == NULL)
        return error_set(error, ERROR_ACCESS_UNENFORCEABLE, assignment->profile_name,
                         "images need a sandbox", "Use a profile whose environment is one");
    if (assignment->target == NULL ||
        (task->operation == OPERATION_COMMIT) != (assignment->placement != NULL))
        return error_set(error, ERROR_INVALID_VALUE, "target", "is not one that a broker makes",
                         "Check the broker's version");
    return 0;
}

int building_start(struct task *task, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct worker *worker = task->worker;
    AUTO_FD int log_fd = -1;

    if (request_check(task, error) < 0)
        return -EINVAL;

    int status = standard_input_open(task);
    if (status == 0)
        status = capture_open(task->capture, STREAM_STDERR, &log_fd);
    int builder_log_fd = status == 0 ? fcntl(log_fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (builder_log_fd < 0)
        return error_set(error, ERROR_WORKER_LOST, task->hold->job_id,
                         strerror(status < 0 ? -status : errno));

    struct building *building = task->building = arena_take(task->arena, sizeof(*building));
    building->log_fd = TAKE_FD(log_fd);
    building->step_done = timer_new(worker->loop, on_step_done, task);
    building->result = pb_result_new(task->arena);
    building->result->verdict = VERDICT_OK;
    building->result->usage = pb_usage_new(task->arena);
    building->process = builder_process_new(
        worker->builders,
        &(struct builder_work){
            order_make(task, arena), arena_format(arena, "builds of %s", task->assignment->owner),
            TAKE_FD(task->run.fds[RUN_STDIN]), builder_log_fd, on_step, on_done, task});
    output_limit_restart(task);
    task->has_started = true;
    worker->events.on_status_changed(worker->events.context);
    return 0;
}

void building_stop(struct task *task)
{
    if (task->building->step != NULL)
        build_step_stop(task->building->step);
    else
        builder_process_stop(task->building->process);
}

void building_end(struct task *task)
{
    struct building *building = TAKE_POINTER(task->building);

    if (building == NULL)
        return;
    build_step_free(building->step);
    builder_process_free(building->process);
    loop_forget(&building->step_done);
    fd_release(&building->log_fd);
}
