/* input_file.h: Makes a file in memory that a job can read but never change or enlarge. */
#pragma once
#include "proto/message.h"

/* The file holds `first`, and then `rest`. Pass the worker's descriptor to input_file_close, even
 * if this fails. */
int input_file_open(Bytes first, Bytes rest, int *ret_worker_fd, int *ret_job_fd);

/* Does nothing if the descriptor is -1. */
void input_file_close(int *worker_fd);
