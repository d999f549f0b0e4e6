/* sandgate.h: run jobs through a Sandgate broker. Link with -lsandgate.
 *
 * Jobs, results and the other messages are JSON, in the form that the .proto files describe.
 * Functions that return an int give 0, or a negative errno; the sandgate_error functions then say
 * what happened. A program that fails or hits a limit is a result, not an error.
 *
 * Calls block. Use a client from one thread at a time, and never in the child of a fork. */
#ifndef SANDGATE_H
#define SANDGATE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct sandgate;
struct sandgate_result;

const char *sandgate_version(void);

/* Never NULL. It connects at its first call, to the broker that the sandgate command would use. */
struct sandgate *sandgate_new(void);

/* Accepts NULL. Results outlive their client. */
void sandgate_free(struct sandgate *client);

/* Sets "broker", "ca-file", "state", "token" or "token-file", in place of its SANDGATE_
 * variable. */
int sandgate_set(struct sandgate *client, const char *name, const char *value);

enum sandgate_stream {
    SANDGATE_STDOUT = 1,
    SANDGATE_STDERR = 2,
};

/* Gets output as it comes, as exact bytes. Return 0 to go on, or anything else to cancel the job.
 * If the job is started again, its output comes again from the start. */
typedef int sandgate_output_fn(void *context, enum sandgate_stream stream, const void *bytes,
                               size_t size);

/* Runs a Job to its end. Input and output of any permitted size are sent in parts as needed.
 * `on_output` may be NULL; the result holds all of the output either way. */
int sandgate_run(struct sandgate *client, const char *job_json, sandgate_output_fn *on_output,
                 void *context, struct sandgate_result **ret_result);

/* The same for a program and its arguments, which end with NULL. */
int sandgate_run_argv(struct sandgate *client, const char *const *argv,
                      struct sandgate_result **ret_result);

/* Makes any one call, such as "Jobs/Submit". The caller frees the response with free(). */
int sandgate_call(struct sandgate *client, const char *method, const char *request_json,
                  char **ret_response_json);

/* Accepts NULL. What the functions below return lasts until then. */
void sandgate_result_free(struct sandgate_result *result);

const char *sandgate_result_verdict(const struct sandgate_result *result);

/* -1 unless the program exited by itself. */
int sandgate_result_exit_code(const struct sandgate_result *result);

/* The exact bytes, followed by a NUL that `ret_size` does not count. `ret_size` may be NULL. */
const char *sandgate_result_output(const struct sandgate_result *result,
                                   enum sandgate_stream stream, size_t *ret_size);

const char *sandgate_result_json(struct sandgate_result *result);

/* The parts of the latest error. They last until the client's next call. */
const char *sandgate_error_code(const struct sandgate *client);
const char *sandgate_error_category(const struct sandgate *client);
const char *sandgate_error_target(const struct sandgate *client);
const char *sandgate_error_message(const struct sandgate *client);
const char *sandgate_error_resolution(const struct sandgate *client);

/* How many milliseconds to wait before the same call may succeed; -1 if it never will. */
int sandgate_error_retry_after_ms(const struct sandgate *client);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
