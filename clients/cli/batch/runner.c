#include "clients/cli/batch/runner.h"

#include <ctype.h>
#include <sys/queue.h>

#include "base/file.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/path.h"
#include "base/text.h"
#include "clients/cli/batch/entry.h"
#include "clients/cli/batch/id_set.h"
#include "clients/cli/batch/job_digest.h"
#include "clients/cli/batch/lines.h"
#include "clients/command/interrupts.h"
#include "clients/core/tracker.h"
#include "clients/core/transcript.h"
#include "proto/codec/digest.h"
#include "proto/codec/json.h"
#include "proto/model/job.h"
#include "proto/model/result.h"

/* No more lines are read while the jobs in flight hold this many bytes. */
#define WINDOW_BYTES (64 * MIB)
/* Submit waits this long, so that a short job's result comes in the same call. A cancel may have to
 * wait as long for the job's id. */
#define SUBMIT_WAIT_MS 1000
/* Only this many errors are printed. The rest appear only in the results. */
#define ERRORS_SHOWN_MAX 3

/* This is one line of the batch whose job is in flight. */
struct pending_job {
    TAILQ_ENTRY(pending_job) link;
    struct runner *runner;
    struct arena *arena;
    size_t line_number;
    size_t line_bytes;
    char *job_digest; /* NULL until the line is known to be a job. */
    struct submission submission;
    struct tracker *tracker;
    struct transcript transcript;
};

struct runner {
    struct runner_settings settings;
    struct lines *lines;
    struct id_set ids;
    struct profile_digests profiles;
    struct local_files local_files;
    struct event *readable;
    TAILQ_HEAD(, pending_job) pending_jobs;
    size_t pending_count;
    size_t pending_bytes;
    size_t errors_shown;
    bool has_read_line;
    bool has_read_all;
    bool reads_no_more;
    int status;
    struct error *error;
};

static void runner_stop(struct runner *runner, int status)
{
    struct pending_job *pending;

    if (runner->status == 0)
        runner->status = status;
    runner->reads_no_more = true;
    TAILQ_FOREACH (pending, &runner->pending_jobs, link)
        tracker_cancel(pending->tracker);
}

static void error_show(struct runner *runner, size_t line_number, const PbError *error)
{
    if (runner->errors_shown++ >= ERRORS_SHOWN_MAX)
        return;

    batch_progress_hide_bar(runner->settings.progress);
    log_line("%s, %s %zu: %s %s [%s]", runner->settings.input_name, lines_unit(runner->lines),
             line_number, error->message, error->resolution, error->code);
}

static void runner_fail(struct runner *runner, int status, const struct error *error)
{
    if (runner->status != 0)
        return;
    *runner->error = *error;
    runner_stop(runner, status);
}

/* Writes a result with its line number, id and labels, so that it can be read without the batch
 * file. */
static void result_write(const struct pending_job *pending, PbResult *result)
{
    struct runner *runner = pending->runner;

    result->line = (uint32_t)pending->line_number;
    result->job_digest = text_or_empty(pending->job_digest);
    if (result->error != NULL && (!result_is_judged(result) || text_is_empty(result->job_id)))
        error_show(runner, pending->line_number, result->error);

    AUTO_FREE char *line = json_encode(result);
    size_t length = strlen(line);
    line[length] = '\n';
    int status =
        runner->settings.results_file != NULL
            ? results_file_append(runner->settings.results_file, bytes_of(line, length + 1))
            : fd_write_all(STDOUT_FILENO, line, length + 1);
    if (status == 0)
        batch_progress_add(runner->settings.progress, result);
    else if (runner->status == 0)
        runner_stop(runner,
                    error_set_file(runner->error, "write", runner->settings.output_name, status));
}

static void refusal_write(struct pending_job *pending, const struct error *error)
{
    PbResult *result = result_from_error(pending->arena, error);
    const PbJob *job = pending->submission.job;

    result->error = error_message_translate(result->error, pending->arena);
    if (job != NULL) {
        result->id = job->id;
        /* All protobuf-c maps from string to string have the same entry layout, so this cast is
         * safe. */
        result->labels = (PbResultLabelsEntry **)job->labels;
        result->n_labels = job->n_labels;
    }
    if (job != NULL && error_is(error, ERROR_CODE_NOT_TEXT)) {
        result->verdict = VERDICT_FAILED;
        result->total = (uint32_t)job->n_cases;
    }
    result_write(pending, result);
    if (error_is(error, ERROR_BROKER_UNREACHABLE))
        runner_fail(pending->runner, -ENOTCONN, error);
}

static void on_output(void *context, enum stream stream, Bytes data)
{
    transcript_add(&((struct pending_job *)context)->transcript, stream, data);
}

static void on_restart(void *context)
{
    transcript_clear(&((struct pending_job *)context)->transcript);
}

/* The output of cases from files can be large, so it is written only under each case. */
static PbResult *result_complete(struct pending_job *pending, const PbResult *result)
{
    PbResult *whole = transcript_complete(&pending->transcript, result, pending->arena);

    if (job_blobs(pending->submission.job, pending->arena).count > 0 && result_is_judged(whole)) {
        whole->stdout = "";
        whole->exact_stdout_case = 0;
    }
    return whole;
}

static void on_done(void *context, const PbResult *result, const struct error *error)
{
    struct pending_job *pending = context;
    struct runner *runner = pending->runner;

    TAILQ_REMOVE(&runner->pending_jobs, pending, link);
    runner->pending_count--;
    runner->pending_bytes -= pending->line_bytes;
    if (error != NULL)
        refusal_write(pending, error);
    else
        result_write(pending, result_complete(pending, result));
    tracker_free(pending->tracker);
    transcript_clear(&pending->transcript);
    arena_free(pending->arena);
}

static int id_check(const struct pending_job *pending, const char *id, struct error *error)
{
    size_t first = text_is_empty(id) ? pending->line_number
                                     : id_set_add(&pending->runner->ids, id, pending->line_number);

    if (first == pending->line_number)
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, "id",
                     arena_format(pending->arena, "is that of line %zu too", first),
                     "Give each line its own, and group samples of one problem with a label");
}

/* Computes the job's digest. If the code was not valid text, the job no longer holds it as written,
 * so the raw line is hashed too. */
static int digest_make(struct pending_job *pending, Bytes line, bool has_program,
                       struct error *error)
{
    struct runner *runner = pending->runner;
    const PbJob *job = pending->submission.job;
    char line_digest[DIGEST_TEXT_SIZE];
    const char *context = NULL;

    if (!has_program) {
        while (line.len > 0 && isspace(line.data[line.len - 1]))
            line.len--;
        context = digest_of(line, line_digest);
    } else if (profile_digests_get(&runner->profiles, runner->settings.connection, job->profile,
                                   &context, error) < 0) {
        /* The batch stops here. Without the digest, earlier results that belong to this batch would
         * be moved aside as unused. */
        if (results_file_has_earlier(runner->settings.results_file))
            runner_fail(runner, -ENOTCONN, error);
        return -EINVAL;
    }
    pending->job_digest = job_digest(job, context, pending->arena);
    return 0;
}

/* Claims an earlier run's result for the job. Returns true if there was one, so that the job need
 * not run. */
static bool earlier_result_claim(const struct pending_job *pending)
{
    struct runner *runner = pending->runner;
    struct results_file *file = runner->settings.results_file;
    PbResult *result = NULL;
    struct error error;

    if (file != NULL && results_file_claim(file, pending->job_digest, pending->line_number,
                                           pending->arena, &result, &error) < 0)
        runner_fail(runner, -EIO, &error);
    else if (result != NULL)
        batch_progress_add_earlier(runner->settings.progress, result);
    return result != NULL;
}

/* Parses a line into a job. Returns -EALREADY, with no error, if an earlier run has judged the
 * job. */
static int job_read(struct pending_job *pending, Bytes line, struct error *error)
{
    int status = entry_read(line, pending->runner->settings.defaults, &pending->runner->local_files,
                            pending->arena, &pending->submission.job, error);

    if ((status < 0 && status != -ENOEXEC) ||
        id_check(pending, pending->submission.job->id, error) < 0 ||
        digest_make(pending, line, status == 0, error) < 0)
        return -EINVAL;
    if (earlier_result_claim(pending))
        return -EALREADY;
    if (status == 0)
        status =
            local_files_send(&pending->runner->local_files, pending->runner->settings.connection,
                             pending->submission.job, error);
    return status < 0 ? status
                      : submission_init(&pending->submission, pending->submission.job,
                                        pending->arena, error);
}

/* Starts the job on a line. `line` is NULL if it was too long to read, and `error` then says so. */
static void pending_start(struct runner *runner, const Bytes *line, struct error *error)
{
    struct arena *arena = arena_new();
    struct pending_job *pending = arena_take(arena, sizeof(*pending));
    struct tracker_handlers handlers = {on_output, on_restart, on_done, pending};

    pending->runner = runner;
    pending->arena = arena;
    pending->line_number = lines_number(runner->lines);
    runner->has_read_line = true;

    int status = line != NULL ? job_read(pending, *line, error) : -EMSGSIZE;
    if (status < 0 || runner->status != 0) {
        if (status != -EALREADY && runner->status == 0)
            refusal_write(pending, error);
        arena_free(arena);
        return;
    }

    pending->submission.job->wait_ms = SUBMIT_WAIT_MS;
    pending->line_bytes = line->len;
    pending->tracker =
        tracker_submit(runner->settings.connection, &pending->submission, TRACK_TO_END, &handlers);
    TAILQ_INSERT_TAIL(&runner->pending_jobs, pending, link);
    runner->pending_count++;
    runner->pending_bytes += line->len;
}

static void on_readable(int fd, short what, void *context)
{
    loop_forget(&((struct runner *)context)->readable);
}

static void window_fill(struct runner *runner)
{
    const struct runner_settings *settings = &runner->settings;
    struct error error;
    Bytes line;

    while (!runner->reads_no_more && runner->readable == NULL &&
           runner->pending_count < settings->window && runner->pending_bytes < WINDOW_BYTES) {
        int status = lines_next(runner->lines, &line, &error);

        if (status == -ENODATA && !runner->has_read_line)
            status = error_set(&error, ERROR_INVALID_VALUE, settings->input_name, "holds no jobs",
                               "Check the step that wrote it");
        if (status == 0 || status == -EMSGSIZE)
            pending_start(runner, status == 0 ? &line : NULL, &error);
        else if (status == -EAGAIN)
            runner->readable = loop_watch(settings->connection->loop, settings->input_fd, EV_READ,
                                          on_readable, runner);
        else if (status == -ENODATA)
            runner->reads_no_more = runner->has_read_all = true;
        else
            runner_fail(runner, status, &error);
    }
}

static void on_interrupt(int fd, short what, void *context)
{
    int number = interrupts_take(fd);

    if (number != 0)
        runner_stop(context, number);
}

int runner_run(const struct runner_settings *settings, struct error *error)
{
    struct event_base *loop = settings->connection->loop;
    struct runner runner = {
        .settings = *settings,
        .lines = lines_new(settings->input_fd, settings->input_name),
        .pending_jobs = TAILQ_HEAD_INITIALIZER(runner.pending_jobs),
        .error = error,
    };
    AUTO_ARENA struct arena *arena = arena_new();
    const char *input = path_canonical(settings->input_name, arena);
    struct stat facts;

    if (input != NULL && stat(input, &facts) == 0 && S_ISREG(facts.st_mode))
        runner.local_files.folder =
            path_folder(path_absolute(settings->input_name, NULL, arena), arena);

    struct event *interrupt =
        loop_watch(loop, settings->interrupt_fd, EV_READ, on_interrupt, &runner);

    window_fill(&runner);
    while (!runner.reads_no_more || runner.pending_count > 0) {
        event_base_loop(loop, EVLOOP_ONCE);
        window_fill(&runner);
    }
    loop_forget(&interrupt);
    loop_forget(&runner.readable);
    lines_free(runner.lines);
    id_set_done(&runner.ids);
    local_files_done(&runner.local_files);
    profile_digests_done(&runner.profiles);

    struct error failure;
    batch_progress_hide_bar(settings->progress);
    if (results_file_finish(settings->results_file, runner.has_read_all, &failure) < 0)
        runner_fail(&runner, -EIO, &failure);
    return runner.status;
}
