/* standard_input.h: Gives a stage its standard input.
 *
 * Input that was given whole becomes a file, as it is after "program < input" on a host. So it must
 * have arrived before the stage starts. Other input is a pipe, which is filled as the program reads
 * it. */
#pragma once
#include "workers/task/task.h"

/* Fetches what the next stage needs from the broker before it can start: its input file, and its
 * case's expected output. Then it activates `next_stage`. */
void standard_input_prefetch(struct task *task);

/* Opens the next stage's RUN_STDIN, and hands any expected output to the pipeline. */
int standard_input_open(struct task *task);

/* Call this when the stage has ended. */
void standard_input_close(struct task *task);
