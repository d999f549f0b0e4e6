/* input_file.h: Makes a file in memory that a job can read but never change or enlarge. */
#pragma once
#include <event2/buffer.h>

#include "proto/message.h"

/* The file holds `first`, and then `rest_size` bytes that are taken from `rest`. Pass the worker's
 * descriptor to input_file_close, even if this fails. */
int input_file_open(Bytes first, struct evbuffer *rest, size_t rest_size, int *ret_worker_fd,
                    int *ret_job_fd);

/* Does nothing if the descriptor is -1. */
void input_file_close(int *worker_fd);
