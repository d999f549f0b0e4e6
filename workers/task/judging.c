#include "workers/task/judging.h"

#include "base/text.h"
#include "proto/model/result.h"
#include "workers/judge/hidden_tests.h"
#include "workers/judge/judge.h"
#include "workers/task/blame.h"
#include "workers/task/stage.h"
#include "workers/task/standard_input.h"

struct judging {
    struct judge *judges[JUDGE_ROLE_COUNT];
    struct judge *uncompiled; /* The judge that this task has to compile next, or NULL. */

    /* These belong to the present case. */
    struct dialogue *dialogue;
    struct activity activities[SIDE_COUNT];
    PbResult *result;           /* The program's, once it has ended. */
    struct judge_ending ending; /* The interactor's, once it has ended. */
    bool awaits_checker;
};

static bool job_has_tests(const PbJob *job)
{
    return !text_is_empty(job->test_code);
}

static struct run *running_judge(const struct judging *judging)
{
    struct run *run = judge_run(judging->judges[JUDGE_INTERACTOR]);

    return run != NULL ? run : judge_run(judging->judges[JUDGE_CHECKER]);
}

/* To the scheduler, a program and its interactor are one job, which sleeps only if both do. */
static void entry_update(struct task *task)
{
    struct judging *judging = task->judging;
    struct run *runs[SIDE_COUNT] = {task->run.control != NULL ? &task->run : NULL,
                                    running_judge(judging)};
    struct activity both = {.is_asleep = runs[SIDE_PROGRAM] != NULL || runs[SIDE_JUDGE] != NULL};

    task->entry.run =
        runs[SIDE_PROGRAM] == NULL && runs[SIDE_JUDGE] != NULL ? runs[SIDE_JUDGE] : &task->run;
    task->run.companion = runs[SIDE_PROGRAM] != NULL ? runs[SIDE_JUDGE] : NULL;
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct activity *own = &judging->activities[side];

        if (runs[side] == NULL) {
            *own = (struct activity){0};
            continue;
        }
        both.is_asleep &= own->is_asleep;
        both.is_paused |= TAKE(own->is_paused, false);
        both.has_alarm |= own->has_alarm;
        both.memory_peak_bytes += own->memory_peak_bytes;
    }
    if (runs[SIDE_PROGRAM] != NULL || runs[SIDE_JUDGE] != NULL)
        scheduler_note_activity(task->worker->scheduler, &task->entry, &both);
}

void judging_note_activity(struct task *task, const struct activity *activity)
{
    if (task->judging == NULL) {
        scheduler_note_activity(task->worker->scheduler, &task->entry, activity);
        return;
    }
    task->judging->activities[SIDE_PROGRAM] = *activity;
    entry_update(task);
}

static void on_judge_activity(void *context, const struct activity *activity)
{
    struct task *task = context;

    task->judging->activities[SIDE_JUDGE] = *activity;
    entry_update(task);
}

static void case_conclude(struct task *task)
{
    struct judging *judging = task->judging;

    judging->ending = (struct judge_ending){0};
    stage_conclude(task, TAKE_POINTER(judging->result));
}

/* Call this when the program and any interactor have both ended. */
static void program_settle(struct task *task)
{
    struct judging *judging = task->judging;
    PbResult *result = judging->result;
    bool was_interactive = judging->dialogue != NULL;

    dialogue_free(TAKE_POINTER(judging->dialogue));
    if (task->stop != TASK_STOP_NONE && task->stop != TASK_STOP_OUTPUT_LIMIT)
        judging->result = result = stage_result_when_stopped(task);
    else if (was_interactive && task->stop == TASK_STOP_NONE)
        blame_assign(&judging->ending, result, task->arena);

    if (judging->judges[JUDGE_CHECKER] == NULL || result == NULL ||
        !text_equal(result->verdict, VERDICT_OK)) {
        case_conclude(task);
        return;
    }
    judging->awaits_checker = true;
    event_active(task->next_stage, EV_TIMEOUT, 0);
}

static struct judge_ending ending_of(const struct task *task, enum judge_role role,
                                     const struct judgement *judgement, const struct error *failure)
{
    const char *verdict = judge_result(task->judging->judges[role])->verdict;

    return (struct judge_ending){
        judgement,
        failure,
        .is_first = task->judging->result == NULL && task->run.control != NULL,
        .is_timed_out =
            text_equal(verdict, VERDICT_WALL_LIMIT) || text_equal(verdict, VERDICT_CPU_LIMIT),
        .is_tests = job_has_tests(task->job),
    };
}

static void interaction_follow(struct task *task, const struct judgement *judgement,
                               const struct error *failure)
{
    struct judging *judging = task->judging;
    const char *printed = judge_result(judging->judges[JUDGE_INTERACTOR])->stderr;

    judging->ending = ending_of(task, JUDGE_INTERACTOR, judgement, failure);
    if (job_has_tests(task->job))
        capture_add(task->capture, STREAM_STDERR, bytes_of_text(printed));
    if (task->run.control == NULL)
        program_settle(task);
    else if (blame_is_settled(&judging->ending))
        run_command(&task->run, RUN_STOP);
    else
        dialogue_end_side(judging->dialogue, SIDE_JUDGE);
}

static void on_judge_ended(void *context, const struct judgement *judgement,
                           const struct error *failure)
{
    struct task *task = context;
    struct judging *judging = task->judging;

    entry_update(task);
    if (judging->dialogue != NULL) {
        interaction_follow(task, judgement, failure);
    } else if (judging->result != NULL && task->stop == TASK_STOP_NONE) {
        struct judge_ending ending = ending_of(task, JUDGE_CHECKER, judgement, failure);

        blame_assign(&ending, judging->result, task->arena);
        case_conclude(task);
    } else {
        if (failure != NULL && task->stop == TASK_STOP_NONE) {
            task->fault = *failure;
            task->stop = TASK_STOP_FAULT;
        }
        event_active(task->next_stage, EV_TIMEOUT, 0);
    }
}

int judging_begin(struct task *task, struct error *error)
{
    struct worker *worker = task->worker;

    if (!job_has_judge(task->job))
        return 0;
    task->judging = arena_take(task->arena, sizeof(*task->judging));
    for (enum judge_role role = 0; role < JUDGE_ROLE_COUNT; role++) {
        struct judge_settings settings = {worker->loop,      task->isolation, &worker->host_policy,
                                          worker->cache,     worker->cores,   task->assignment,
                                          task->job,         task->image,     role,
                                          on_judge_activity, on_judge_ended,  task};

        if (judge_new(&settings, &task->judging->judges[role], error) < 0)
            return -EINVAL;
    }
    if (job_has_tests(task->job))
        hidden_tests_wrap_solution(task->job, task->image != NULL, task->arena);
    return 0;
}

void judging_end(struct task *task)
{
    struct judging *judging = TAKE_POINTER(task->judging);

    if (judging == NULL)
        return;
    dialogue_free(judging->dialogue);
    for (enum judge_role role = 0; role < JUDGE_ROLE_COUNT; role++)
        judge_free(judging->judges[role]);
}

bool judging_may_proceed(struct task *task)
{
    struct judging *judging = task->judging;

    if (judging == NULL)
        return true;
    judging->uncompiled = NULL;
    for (enum judge_role role = 0; role < JUDGE_ROLE_COUNT && judging->uncompiled == NULL; role++) {
        struct judge *judge = judging->judges[role];
        enum cache_answer answer = judge != NULL ? judge_claim(judge, task->next_stage) : CACHE_HIT;

        /* The slot is given up, because the other task may need it for the compiler. */
        if (answer == CACHE_PENDING) {
            scheduler_remove(task->worker->scheduler, &task->entry, false);
            return false;
        }
        judging->uncompiled = answer == CACHE_MISS ? judge : NULL;
    }
    return true;
}

static int checker_start(struct task *task, struct error *error)
{
    const struct judging *judging = task->judging;
    struct case_data data = standard_input_case(task);

    data.output = judging->ending.judgement != NULL ? judging->ending.judgement->output
                                                    : pipeline_output(task->pipeline);
    return judge_start(judging->judges[JUDGE_CHECKER], &data, NULL, error);
}

int judging_start_alone(struct task *task, struct error *error)
{
    struct judging *judging = task->judging;

    if (judging == NULL || (judging->uncompiled == NULL && !TAKE(judging->awaits_checker, false)))
        return 0;
    if ((judging->uncompiled != NULL ? judge_compile(judging->uncompiled, error)
                                     : checker_start(task, error)) < 0)
        return -EINVAL;
    entry_update(task);
    return 1;
}

bool judging_is_interactive(const struct task *task)
{
    return task->judging != NULL && task->judging->judges[JUDGE_INTERACTOR] != NULL &&
           !pipeline_is_compiling(task->pipeline);
}

int judging_connect(struct task *task, int *ret_input_fd, int *ret_output_fd)
{
    int status = dialogue_new(task->worker->loop, &task->judging->dialogue);

    if (status < 0)
        return status;
    return dialogue_open_side(task->judging->dialogue, SIDE_PROGRAM, ret_input_fd, ret_output_fd);
}

void judging_start_beside(struct task *task)
{
    struct case_data data = standard_input_case(task);
    struct error error;

    if (judge_start(task->judging->judges[JUDGE_INTERACTOR], &data, task->judging->dialogue,
                    &error) < 0) {
        task->fault = error;
        task_stop(task, TASK_STOP_FAULT);
    }
    entry_update(task);
}

bool judging_take_result(struct task *task, PbResult *result)
{
    struct judging *judging = task->judging;

    if (judging == NULL || pipeline_is_compiling(task->pipeline))
        return false;
    judging->result = result;
    entry_update(task);
    if (running_judge(judging) != NULL)
        dialogue_end_side(judging->dialogue, SIDE_PROGRAM);
    else
        program_settle(task);
    return true;
}

bool judging_stop(struct task *task)
{
    struct run *run = task->judging != NULL ? running_judge(task->judging) : NULL;

    if (run != NULL)
        run_command(run, RUN_STOP);
    return run != NULL;
}
