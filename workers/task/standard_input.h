/* standard_input.h: Gives a stage its standard input, and gathers its case's data.
 *
 * Input that was given whole becomes a file, as it is after "program < input" on a host. So it must
 * have arrived before the stage starts. Other input is a pipe, which is filled as the program reads
 * it. */
#pragma once
#include "workers/judge/protocol.h"
#include "workers/task/task.h"

/* Returns whether the next stage's input file and its case's data have arrived from the broker. If
 * not, call it again when `next_stage` is activated. */
bool standard_input_gather(struct task *task);

/* Returns the present case's data, which lasts until standard_input_close. The input is there only
 * if it is a file, or if the job has a judge. */
struct case_data standard_input_case(const struct task *task);

/* Opens the next stage's RUN_STDIN. */
int standard_input_open(struct task *task);

/* Call this when the stage has ended. */
void standard_input_close(struct task *task);
