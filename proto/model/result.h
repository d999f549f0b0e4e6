/* result.h: Names the verdicts, and puts output into a Result. */
#pragma once
#include "proto/error.h"
#include "proto/model/stream.h"

#define VERDICT_OK "ok"
#define VERDICT_FAILED "failed"
#define VERDICT_SIGNALED "signaled"
#define VERDICT_WRONG_ANSWER "wrong_answer"
#define VERDICT_COMPILE_ERROR "compile_error"
#define VERDICT_WALL_LIMIT "wall_limit"
#define VERDICT_CPU_LIMIT "cpu_limit"
#define VERDICT_MEMORY_LIMIT "memory_limit"
#define VERDICT_TASK_LIMIT "task_limit"
#define VERDICT_DISK_LIMIT "disk_limit"
#define VERDICT_OUTPUT_LIMIT "output_limit"
#define VERDICT_CANCELLED "cancelled"
#define VERDICT_DENIED "denied"
#define VERDICT_LOST "lost"
#define VERDICT_ERROR "error"

#define STATE_AWAITING_APPROVAL "awaiting_approval"
#define STATE_QUEUED "queued"
#define STATE_RUNNING "running"
#define STATE_FINISHED "finished"

#define NETWORK_DENIALS_MAX 32

#define ISOLATION_SANDBOX "sandbox"
#define ISOLATION_NONE "none"

/* The result for a job that an error kept from being judged: denied, lost or error. */
PbResult *result_from_error(struct arena *arena, const struct error *error);

/* Whether the verdict says something about the program, rather than about us or the caller. */
bool result_is_judged(const PbResult *result);

/* Sets the text of stdout or stderr, and the exact bytes where the text differs from them.
 * The result then points into `bytes`. Its cases get their parts. */
void result_set_output(PbResult *result, struct arena *arena, enum stream stream, Bytes bytes);

/* Gives the result's chunked files their contents from the whole "fetched" stream, which the result
 * then points into. */
void result_set_fetched(PbResult *result, Bytes fetched);

/* The program's own run, in the form of the compiler's; NULL if it was never built. It points into
 * the result. */
PbStage *result_run_stage(const PbResult *result, struct arena *arena);

/* A File's kind, with the default applied. */
#define FILE_KIND_FILE "file"
#define FILE_KIND_FOLDER "folder"
#define FILE_KIND_LINK "link"
bool file_is_kind(const PbFile *file, const char *kind);

/* A File's `if_exists`. */
#define FILE_REPLACE "replace"
#define FILE_OVERWRITE "overwrite"
#define FILE_APPEND "append"

/* A File's exact path, which need not be text. Setting it keeps a pointer to it. */
const char *file_path(const PbFile *file, struct arena *arena);
void file_set_path(PbFile *file, const char *path, struct arena *arena);

/* How long the stream is that holds the contents of these files. */
uint64_t files_chunked_bytes(PbFile *const *files, size_t count);
