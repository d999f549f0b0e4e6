/* job.h: Derives the facts about a Job that both clients and the broker need. */
#pragma once

#include "base/memory.h"
#include "base/string_list.h"
#include "proto/message.h"
#include "proto/schema.h"

/* Standard input that is given whole is a file up to this size, and a pipe above it. The worker
 * holds the file in memory. */
#define STDIN_FILE_BYTES_MAX (64 * MIB)

#define BLOB_BYTES_MAX (256 * MIB)
/* This is for a notebook cell's displays, value and exception together. */
#define CELL_BYTES_MAX (32 * MIB)

/* These are the values of Judge.protocol. Only job_judge gives the last, for hidden tests. */
#define PROTOCOL_TESTLIB "testlib"
#define PROTOCOL_KATTIS "kattis"
#define PROTOCOL_TESTS "tests"

/* Hidden tests count as an interactor, since they also run beside the program and talk to it. */
enum judge_role {
    JUDGE_INTERACTOR,
    JUDGE_CHECKER,
    JUDGE_ROLE_COUNT,
};

bool job_has_program(const PbJob *job);
bool job_has_judge(const PbJob *job);

/* Whether it is a notebook cell, which is code for a session's Jupyter kernel. */
bool job_is_cell(const PbJob *job);

/* Returns the judge in that role, or NULL. It points into the job. */
const PbJudge *job_judge(const PbJob *job, enum judge_role role, struct arena *arena);

/* Returns the name of the job's field that holds that judge. */
const char *job_judge_name(const PbJob *job, enum judge_role role);

/* Lists the digests of the blobs that the job's cases name. They point into the job. */
struct string_list job_blobs(const PbJob *job, struct arena *arena);

/* Adds a file, without changing the list that the job had. It keeps pointers to both arguments. */
void job_add_file(PbJob *job, char *path, Bytes content, struct arena *arena);

/* These return the content of whichever of its text and bytes fields is set. */
Bytes job_code(const PbJob *job);
Bytes job_stdin(const PbJob *job);

/* These treat the paths in `fetch` and `fetch_bytes` as one list. Adding a path keeps a pointer to
 * it. */
size_t job_fetch_count(const PbJob *job);
char *job_fetch_path(const PbJob *job, size_t position, struct arena *arena);
void job_add_fetch(PbJob *job, const char *path, struct arena *arena);

/* Returns the length of the job's "files" stream, which holds its chunked files, and then either
 * its standard input or its chunked cases. */
uint64_t job_chunked_bytes(const PbJob *job);

/* Adds the parent's environment variables, except those that the job sets itself. The job then
 * points into the parent. */
void job_inherit_variables(PbJob *job, const PbJob *parent, struct arena *arena);

bool job_asks_for_gvisor(const PbJob *job);
