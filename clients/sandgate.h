/* sandgate.h: Runs jobs through a Sandgate broker. Link with -lsandgate.
 *
 * Jobs, results and the other messages are JSON, in the form that the .proto files describe.
 * Functions that return an int give 0 or a negative errno. After a failure, the sandgate_error
 * functions say what happened. A program that fails or reaches a limit is a result, not an error.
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

/* Makes a client, and never returns NULL. At its first call, the client connects to the broker that
 * the sandgate command would use. */
struct sandgate *sandgate_new(void);

/* Frees a client. Its results stay valid. Accepts NULL. */
void sandgate_free(struct sandgate *client);

/* Sets "broker", "ca-file", "state", "token" or "token-file", in place of its SANDGATE_
 * variable. */
int sandgate_set(struct sandgate *client, const char *name, const char *value);

enum sandgate_stream {
    SANDGATE_STDOUT = 1,
    SANDGATE_STDERR = 2,
};

/* Receives output as it arrives, as exact bytes. Return 0 to continue, or anything else to cancel
 * the job. If the job is restarted, its output arrives again from the start. */
typedef int sandgate_output_fn(void *context, enum sandgate_stream stream, const void *bytes,
                               size_t size);

/* Runs a Job to its end. Input and output of any permitted size are sent in parts as needed.
 * `on_output` may be NULL; the result holds all of the output either way. */
int sandgate_run(struct sandgate *client, const char *job_json, sandgate_output_fn *on_output,
                 void *context, struct sandgate_result **ret_result);

/* Runs a program with its arguments in the same way. `argv` ends with NULL. */
int sandgate_run_argv(struct sandgate *client, const char *const *argv,
                      struct sandgate_result **ret_result);

/* Makes any one call, such as "Jobs/Submit". The caller frees the response with free(). */
int sandgate_call(struct sandgate *client, const char *method, const char *request_json,
                  char **ret_response_json);

/* Frees a result, together with everything that the functions below returned for it. Accepts
 * NULL. */
void sandgate_result_free(struct sandgate_result *result);

const char *sandgate_result_verdict(const struct sandgate_result *result);

/* Returns the program's exit code, or -1 unless the program exited by itself. */
int sandgate_result_exit_code(const struct sandgate_result *result);

/* Returns a stream's exact bytes, followed by a NUL that `ret_size` does not count. `ret_size` may
 * be NULL. */
const char *sandgate_result_output(const struct sandgate_result *result,
                                   enum sandgate_stream stream, size_t *ret_size);

const char *sandgate_result_json(struct sandgate_result *result);

/* These return the parts of the latest error, which are valid until the client's next call. */
const char *sandgate_error_code(const struct sandgate *client);
const char *sandgate_error_category(const struct sandgate *client);
const char *sandgate_error_target(const struct sandgate *client);
const char *sandgate_error_message(const struct sandgate *client);
const char *sandgate_error_resolution(const struct sandgate *client);

/* Returns how many milliseconds to wait before the same call may succeed, or -1 if it never
 * will. */
int sandgate_error_retry_after_ms(const struct sandgate *client);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
