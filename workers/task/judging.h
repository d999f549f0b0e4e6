/* judging.h: Runs a task's judges around its own stages.
 *
 * The judges are compiled first. An interactor, or the hidden tests, then run beside the program,
 * and share its slot. A checker runs after each case that has passed so far. All these functions
 * accept a task that has no judge. */
#pragma once
#include "workers/task/task.h"

/* Makes the task's judges, if its job has any. */
int judging_begin(struct task *task, struct error *error);
void judging_end(struct task *task);

/* Returns false while another task is compiling one of the judges. `next_stage` is activated when
 * that is over. */
bool judging_may_proceed(struct task *task);

/* If a judge must be compiled or a checker must run before the task's next stage, this starts that
 * and returns 1. Otherwise it returns 0, or a negative errno. */
int judging_start_alone(struct task *task, struct error *error);

/* Whether the next stage talks to a judge. If so, judging_connect gives it the descriptors for
 * that, and judging_start_beside starts the judge once the stage has started. */
bool judging_is_interactive(const struct task *task);
int judging_connect(struct task *task, int *ret_input_fd, int *ret_output_fd);
void judging_start_beside(struct task *task);

/* Takes the program's result, and returns true, if a judge has yet to decide. It then calls
 * stage_conclude itself. */
bool judging_take_result(struct task *task, PbResult *result);

/* Tells the scheduler what the program is doing, together with any judge beside it. */
void judging_note_activity(struct task *task, const struct activity *activity);

/* Stops any judge that is running, and returns whether there was one. */
bool judging_stop(struct task *task);
