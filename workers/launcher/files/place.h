/* place.h: Puts a job's files into its sandbox, from inside and with the job's own rights. */
#pragma once
#include "base/arena.h"
#include "proto/schema.h"
#include "workers/launcher/protocol/protocol.h"

/* Reads the Plan that the worker wrote to a file. */
int plan_read(int fd, struct arena *arena, PbPlan **ret_plan);

/* Makes the plan's home the current folder, whatever a job has done to it. */
int home_enter(const PbPlan *plan);

/* Creates the plan's files relative to the current folder. The umask must be 0. */
int place_files(const PbPlan *plan, const int fds[JOB_FD_COUNT], struct failure *failure);
