/* pipe.h: Makes a pipe between the worker and a job. */
#pragma once

enum pipe_direction {
    PIPE_TO_JOB,
    PIPE_FROM_JOB
};

/* Makes a file in memory, with one descriptor for the worker and one for the job. */
int shared_file_open(const char *name, int *ret_worker_fd, int *ret_job_fd);

/* Only the worker's end is non-blocking. */
int pipe_open(enum pipe_direction direction, int *ret_worker_fd, int *ret_job_fd);
