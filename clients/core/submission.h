/* submission.h: A submission is a job together with the input that is too large for its message,
 * and has to follow it. */
#pragma once
#include "proto/error.h"

/* How much of a job's stdin, and how much of its files, travels in the job's own message. */
#define INLINE_INPUT_BYTES ((size_t)512 * 1024)

/* A run of bytes in an input stream. */
struct piece {
    const char *path; /* A local file of `size` bytes; else they are at `data`. */
    const uint8_t *data;
    uint64_t size;
};

/* All of one input stream: its pieces, then whatever `fd` gives unless that is -1. */
struct input {
    struct piece *pieces;
    size_t count;
    int fd;
};

struct submission {
    struct arena *arena;
    PbJob *job;
    struct input stdin_input;
    struct input files_input;
    size_t inline_file_bytes;
    PbConnectRequest *connection; /* If set, this is sent in place of the job, which stays empty. */
};

/* The submission takes over the job's files and stdin, and points into the job. */
int submission_init(struct submission *submission, PbJob *job, struct arena *arena,
                    struct error *error);

/* Adds a file, folder or link that holds its own content, if it has any. */
void submission_add_file(struct submission *submission, PbFile *file);

/* Adds a file of `file->size`, which will be read from `local_path` as it is sent. */
void submission_add_local_file(struct submission *submission, PbFile *file, const char *local_path);

/* Gives the job what `fd` holds as standard input. With `waits`, the part that travels in the job's
 * message is the same however fast it comes, as a job under the caller's own key needs. If it left
 * the input open, it may be called again before the job is accepted, to read on. */
int submission_set_stdin(struct submission *submission, int fd, bool waits);
