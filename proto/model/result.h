/* result.h: Names the verdicts, and puts output into a Result. */
#pragma once
#include <sys/stat.h>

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
#define ISOLATION_GVISOR "gvisor"
#define ISOLATION_NONE "none"

/* Makes the result for a job that an error kept from finishing. Its verdict is denied, lost or
 * error. */
PbResult *result_from_error(struct arena *arena, const struct error *error);

/* Fills the error, and returns a negative errno, unless the job succeeded. */
int result_check(const PbResult *result, struct error *error);

/* Reports whether the verdict describes the program's behaviour, and not a problem with Sandgate or
 * the request. */
bool result_is_judged(const PbResult *result);

/* Sets stdout or stderr as text, and also as exact bytes if it is not valid UTF-8. Each test case
 * gets its part of the output. The result then points into `bytes`. */
void result_set_output(PbResult *result, struct arena *arena, enum stream stream, Bytes bytes);

/* Returns the length of the result's "fetched" stream. */
uint64_t result_fetched_bytes(const PbResult *result);

/* Fills in the contents of the result's chunked files, and its cell, from the complete "fetched"
 * stream. The result then points into that stream. */
void result_set_fetched(PbResult *result, struct arena *arena, Bytes fetched);

/* Returns the display's format of that MIME type, or NULL. The display may be NULL. */
const char *display_format(const PbDisplay *display, const char *mime_type);

/* Returns the program's run as a Stage message, like the compile stage. Returns NULL if the program
 * was never built. The stage points into the result. */
PbStage *result_run_stage(const PbResult *result, struct arena *arena);

/* These are the values of File.kind. An empty value means a file. */
#define FILE_KIND_FILE "file"
#define FILE_KIND_FOLDER "folder"
#define FILE_KIND_LINK "link"
bool file_is_kind(const PbFile *file, const char *kind);

/* File calls read and write only the extended attributes in this namespace, up to this size. */
#define ATTRIBUTE_NAMESPACE "user."
#define ATTRIBUTES_BYTES_MAX (4 * KIB)

/* These are the values of File.if_exists. */
#define FILE_REPLACE "replace"
#define FILE_OVERWRITE "overwrite"
#define FILE_APPEND "append"

/* These get and set a File's exact path, which need not be valid UTF-8. Setting it keeps a pointer
 * to it. */
const char *file_path(const PbFile *file, struct arena *arena);
void file_set_path(PbFile *file, const char *path, struct arena *arena);

/* The latest modification time is the end of the year 9999. */
#define FILE_SECONDS_MAX 253402300799ULL

/* Gives a File the permissions and the modification time of a real file. */
void file_set_attributes(PbFile *file, const struct stat *facts);

/* Gives a real file the File's modification time, if it has one. It does not follow a link. */
void file_apply_time(const PbFile *file, int folder_fd, const char *path);

/* Returns the length of the stream that holds the contents of these files. */
uint64_t files_chunked_bytes(PbFile *const *files, size_t count);
