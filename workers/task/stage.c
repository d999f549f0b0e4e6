#include "workers/task/stage.h"

#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/program.h"
#include "base/text.h"
#include "proto/codec/wire.h"
#include "proto/model/job.h"
#include "proto/model/result.h"
#include "proto/model/stream.h"
#include "workers/held/held_sandbox.h"
#include "workers/io/capture.h"
#include "workers/isolation/verdict.h"
#include "workers/plan/inline.h"
#include "workers/task/building.h"
#include "workers/task/cell.h"
#include "workers/task/compilation.h"
#include "workers/task/explanation.h"
#include "workers/task/judging.h"
#include "workers/task/pipeline.h"
#include "workers/task/preparation.h"
#include "workers/task/provision.h"
#include "workers/task/session_queue.h"
#include "workers/task/standard_input.h"
#include "workers/task/worker.h"

void stage_clear(struct task *task)
{
    fds_release(task->run.fds, RUN_STREAM_COUNT);
    standard_input_close(task);
    input_stream_free(TAKE_POINTER(task->files_input));
    capture_free(TAKE_POINTER(task->compiler_capture));
    stored_cache_close(TAKE_POINTER(task->compiler_cache));
    arena_free(TAKE_POINTER(task->held_arena));
    proxy_release(TAKE_POINTER(task->proxy));
    task->request = NULL;
    task->run.signal = 0;
}

/* A missing or unreadable file is reported only in its own entry. But if a bound cut the fetch
 * short, the job gets an error, so that it does not look like a success. */
static void fetch_judge(PbResult *result, struct arena *arena)
{
    struct error error;

    for (size_t i = 0; i < result->n_files && result->error == NULL; i++) {
        uint32_t number = result->files[i]->error_number;

        if (number != E2BIG && number != EFBIG)
            continue;
        error_set(&error, ERROR_FETCH_INCOMPLETE, result->files[i]->path,
                  number == EFBIG ? "there are too many bytes"
                                  : "there are too many files or levels");
        result->error = error_to_message(&error, arena);
        if (text_equal(result->verdict, VERDICT_OK)) {
            result->verdict = VERDICT_OUTPUT_LIMIT;
            result->ending_case = 0;
        }
    }
}

static PbResult *manifest_adopt(struct task *task, const PbManifest *manifest, PbResult *result)
{
    struct error error;

    if (manifest != NULL) {
        result->files = manifest->files;
        result->n_files = manifest->n_files;
        if (task->compiler_capture == NULL)
            fetch_judge(result, task->arena);
        return result;
    }
    error_set(&error, ERROR_OUTPUT_LOST, task->hold->job_id, "its list of files is unreadable");
    return result_from_error(task->arena, &error);
}

/* Whether the job was killed by its own alarm after we had paused it. An alarm with no handler
 * cannot be seen from outside, so we cannot avoid pausing such a job. The job is reported as lost,
 * and a second attempt gets the longest time slice. */
static bool alarm_fired_early(const struct task *task, const struct outcome *outcome)
{
    int status = outcome->wait_status;

    return outcome->ending == ENDING_BY_ITSELF && outcome->paused_us > 0 &&
           task->entry.run != NULL && task->request == NULL && !task->entry.is_rerun &&
           (WIFSIGNALED(status) ? WTERMSIG(status) == SIGALRM
                                : WEXITSTATUS(status) == EXIT_SIGNALED(SIGALRM));
}

/* Returns NULL if the job is to be handed back to the broker. */
static PbResult *result_make(struct task *task, const struct run_report *ended)
{
    bool is_cut_short = capture_overflowed(task_capture(task));

    if (task->stop == TASK_STOP_FAULT)
        return result_from_error(task->arena, &task->fault);
    if (alarm_fired_early(task, &ended->outcome)) {
        error_set(&task->fault, ERROR_WORKER_LOST, task->hold->job_id,
                  "its own alarm ran on while it was paused for other jobs");
        return result_from_error(task->arena, &task->fault);
    }
    if (ended->outcome.ending == ENDING_STOPPED && task->stop == TASK_STOP_HAND_BACK &&
        !is_cut_short)
        return NULL;

    PbResult *result = verdict_judge(task->arena, ended,
                                     task->request != NULL ? &task->request->enforced
                                                           : &task->isolation->features.enforced);
    explanation_add(task, ended, result);
    result->usage->warm = ended->is_warm;
    if (ended->inline_note != NULL)
        inline_note_adopt(ended->inline_note, result, task->arena);
    if (is_cut_short && result->error == NULL) {
        result->verdict = VERDICT_OUTPUT_LIMIT;
        result->ending_case = 0;
    }
    if (task->request != NULL)
        result->checkpoint = task->request->checkpoint;
    result->new_session =
        task->request != NULL && task->request->has_new_session && !ended->outcome.knew_session;
    return task->fetches_files && ending_leaves_files(ended->outcome.ending)
               ? manifest_adopt(task, ended->manifest, result)
               : result;
}

/* `held` is the instance in which the job left processes, or NULL. */
static void output_finish(struct task *task, const struct held_instance *held)
{
    int fds[OUTPUT_STREAM_COUNT];

    capture_finish(task_capture(task), fds);
    for (enum stream stream = STREAM_STDOUT; held != NULL && stream <= STREAM_STDERR; stream++)
        if (fds[stream] >= 0)
            held->backend->discard_output(held->instance, fds[stream]);
    fds_release(fds, OUTPUT_STREAM_COUNT);
}

PbResult *stage_result_when_stopped(struct task *task)
{
    return result_make(task, &(struct run_report){{ENDING_STOPPED}});
}

/* The output limit applies to each stage separately. */
static void next_stage_ask(struct task *task)
{
    capture_restart(task->capture, &(struct capture_stage){0});
    if (task->stop == TASK_STOP_OUTPUT_LIMIT)
        task->stop = TASK_STOP_NONE;
    event_active(task->next_stage, EV_TIMEOUT, 0);
    task_deliver_soon(task);
}

void stage_conclude(struct task *task, PbResult *result)
{
    bool has_completed = result != NULL && (result->ending_case != 0 ||
                                            text_equal(result->verdict, VERDICT_WRONG_ANSWER));
    /* A stage that never started may not have its case's data. */
    Bytes expected = result != NULL && result_is_judged(result) ? standard_input_case(task).expected
                                                                : bytes_of(NULL, 0);

    task->result = result != NULL && task->pipeline != NULL
                       ? pipeline_advance(task->pipeline, result, task_capture(task), expected)
                       : result;
    if (task->result != NULL) {
        task->result->image = task->image != NULL ? task->image->reference : "";
        task->result->processes_lost = text_or_empty(task->processes_lost);
        task->result->left_processes = result->left_processes;
    }
    stage_clear(task);
    if (result == NULL || task->result != NULL) {
        scheduler_remove(task->worker->scheduler, &task->entry, has_completed);
        judging_end(task);
        event_del(task->next_stage);
        task_conclude(task);
    } else {
        next_stage_ask(task);
    }
}

static void stage_repeat(struct task *task)
{
    stage_clear(task);
    next_stage_ask(task);
}

static void on_ended(void *context, const struct run_report *heard)
{
    struct task *task = context;
    const struct held_instance *instance =
        task->request != NULL ? held_sandbox_leave(task->request) : NULL;
    struct proxy *proxy = instance != NULL ? instance->proxy : task->proxy;
    struct run_report ended = *heard;

    if (ended.refusal != NULL) {
        task->fault = *ended.refusal;
        task->stop = MAX(task->stop, TASK_STOP_FAULT);
    }
    /* When a held sandbox is stopped, it dies before its jobs can report that they were stopped. */
    if (ended.outcome.ending == ENDING_SANDBOX_DIED && task->stop == TASK_STOP_CANCEL)
        ended.outcome.ending = ENDING_STOPPED;

    task->has_started |= ended.outcome.ending != ENDING_STOPPED || ended.outcome.wall_us > 0;
    if (task->request != NULL && !text_is_empty(task->request->processes_lost))
        task->processes_lost = task->request->processes_lost;
    output_finish(task, ended.outcome.has_leftovers ? instance : NULL);
    if (cell_advance(task, &ended.outcome)) {
        stage_repeat(task);
        return;
    }

    PbResult *result = result_make(task, &ended);
    bool is_cell = task->job != NULL && job_is_cell(task->job);
    if (result != NULL && is_cell)
        result = cell_complete(task, &ended, result);
    if (result != NULL && proxy != NULL)
        proxy_report(proxy, result, task->arena);
    if (result != NULL && (instance != NULL || task->cell_stage != CELL_FIRST_TRY))
        result->left_processes =
            is_cell || ended.outcome.has_leftovers || heard->outcome.ending == ENDING_SANDBOX_DIED;
    if (result != NULL && task->compiler_capture != NULL && !compilation_accept(task, result))
        stage_repeat(task);
    else if (!judging_take_result(task, result))
        stage_conclude(task, result);
}

static void on_listening(void *context, int listener_fd)
{
    proxy_listen(((struct task *)context)->proxy, listener_fd);
}

static void on_activity(void *context, const struct activity *activity)
{
    judging_note_activity(context, activity);
}

static void on_process(void *context, int process_id)
{
    struct task *task = context;

    task->process_id = (uint32_t)process_id;
    task->is_process_id_new = true;
    task_deliver_soon(task);
}

static void on_compiler_output(void *context)
{
    struct task *task = context;

    if (capture_overflowed(task->compiler_capture))
        task_stop(task, TASK_STOP_OUTPUT_LIMIT);
}

/* If an earlier compilation makes the run needless, this gives that result instead. */
static int run_start(struct task *task, PbResult **ret_reused, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct isolation *isolation = task->isolation;
    struct plan_setting setting;
    int status = 0;

    if (preparation_resolve(task, arena, &setting, error) < 0)
        return -EINVAL;
    *ret_reused = setting.compiles ? compilation_begin(task, &setting, arena) : NULL;
    if (*ret_reused != NULL)
        return 0;
    if (preparation_make(task, &setting, arena, error) < 0)
        return -EINVAL;
    if (task->request != NULL)
        held_sandbox_admit(task->worker->sandbox_store, task->request);
    else
        status = isolation->backend->start(isolation, &task->run);
    if (status == 0 && judging_is_interactive(task))
        judging_start_beside(task);
    return status < 0 ? error_set(error, ERROR_WORKER_LOST, task->hold->job_id, strerror(-status))
                      : 0;
}

/* If this returns false, `next_stage` is activated when it is time to ask again. */
static bool stage_may_start(struct task *task)
{
    return session_queue_admits(task) && judging_may_proceed(task) && standard_input_gather(task) &&
           (task->assignment->placement != NULL ||
            scheduler_may_start(task->worker->scheduler, &task->entry));
}

/* Does what comes before the first stage. Returns 0 if there is nothing more to do for now, because
 * the task waits, or is making an image and has no stages. */
static int task_set_up(struct task *task)
{
    int status = provision_advance(task, &task->fault);

    if (status <= 0)
        return status;
    task->is_provisioned = true;
    if (operation_type_of(task->operation)->makes_image)
        return building_start(task, &task->fault);
    return judging_begin(task, &task->fault) < 0 ? -EINVAL : 1;
}

static void stage_start(struct task *task)
{
    int set_up_status =
        task->stop == TASK_STOP_NONE && !task->is_provisioned ? task_set_up(task) : 1;

    if (set_up_status == 0 || task->building != NULL)
        return;
    if (set_up_status < 0)
        task->stop = TASK_STOP_FAULT;
    if (task->stop == TASK_STOP_NONE && !stage_may_start(task))
        return;

    int status = task->stop == TASK_STOP_NONE ? judging_start_alone(task, &task->fault) : 0;
    if (status > 0)
        return;
    if (pipeline_is_compiling(task->pipeline))
        task->compiler_capture =
            capture_new(task->worker->loop, &(struct capture_settings){on_compiler_output, task});

    PbResult *reused = NULL;
    if (status < 0 || (task->stop == TASK_STOP_NONE && run_start(task, &reused, &task->fault) < 0))
        task->stop = TASK_STOP_FAULT;
    if (reused != NULL)
        stage_conclude(task, reused);
    else if (task->stop != TASK_STOP_NONE && task->run.control == NULL)
        on_ended(task, &(struct run_report){{ENDING_STOPPED}});
}

static void on_next_stage(int fd, short what, void *context)
{
    stage_start(context);
}

static void entry_fill(struct task *task)
{
    uint32_t within_ms = task->assignment->answer_within_ms;

    task->run.assignment = task->assignment;
    task->run.job = task->job;
    task->run.on_process = task->job->reports_process_id ? on_process : NULL;
    task->run.limits = task->assignment->limits;
    task->entry = (struct scheduler_entry){
        .owner = task->assignment->owner,
        .is_batch = text_equal(task->job->priority, "batch"),
        .is_rerun = task->hold->attempt > 1,
        .deadline_ms = within_ms != 0 ? clock_steady_ms() + within_ms : 0,
        .run = &task->run,
        .start = task->next_stage,
    };
}

void stages_begin(struct task *task, const PbAssignment *assignment)
{
    task->run.on_listening = on_listening;
    task->run.on_activity = on_activity;
    task->run.on_ended = on_ended;
    task->run.context = task;
    task->run.arena = task->arena;
    task->isolation = task->worker->isolation;
    task->is_running = true;
    task->next_stage = timer_new(task->worker->loop, on_next_stage, task);
    if (preparation_accept(task, assignment, &task->fault) < 0)
        task->stop = TASK_STOP_FAULT;
    else
        entry_fill(task);

    stage_start(task);
}

void stage_stop(struct task *task)
{
    bool has_stopped_judge = judging_stop(task);

    if (task->building != NULL)
        building_stop(task);
    else if (task->run.control != NULL)
        run_command(&task->run, RUN_STOP);
    else if (task->request != NULL)
        held_sandbox_cancel(task->request);
    else if (!has_stopped_judge)
        event_active(task->next_stage, EV_TIMEOUT, 0);
}
