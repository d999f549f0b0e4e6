#include "clients/cli/batch/runner.h"

#include <ctype.h>
#include <sys/queue.h>

#include "base/file.h"
#include "base/log.h"
#include "base/loop.h"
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
#include "proto/model/result.h"

/* No more lines are read while those in flight hold this much. */
#define WINDOW_BYTES (64 * MIB)
/* A short job's Submit brings its result. A cancel may have to wait this long for the job's id. */
#define SUBMIT_WAIT_MS 1000
/* Further errors are only in the results. */
#define ERRORS_SHOWN_MAX 3

/* One line on its way. */
struct flight {
    TAILQ_ENTRY(flight) link;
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
    struct event *readable;
    TAILQ_HEAD(, flight) flights;
    size_t flight_count;
    size_t flight_bytes;
    size_t errors_shown;
    bool has_read_line;
    bool has_read_all;
    bool reads_no_more;
    int status;
    struct error *error;
};

static void runner_stop(struct runner *runner, int status)
{
    struct flight *flight;

    if (runner->status == 0)
        runner->status = status;
    runner->reads_no_more = true;
    TAILQ_FOREACH (flight, &runner->flights, link)
        tracker_cancel(flight->tracker);
}

static void error_show(struct runner *runner, size_t line_number, const PbError *error)
{
    if (runner->errors_shown++ >= ERRORS_SHOWN_MAX)
        return;

    batch_progress_hide_bar(runner->settings.progress);
    log_line("%s, line %zu: %s %s [%s]", runner->settings.input_name, line_number, error->message,
             error->resolution, error->code);
}

static void runner_fail(struct runner *runner, int status, const struct error *error)
{
    if (runner->status != 0)
        return;
    *runner->error = *error;
    runner_stop(runner, status);
}

/* The result stands alone in its file, so it says which line and which job it is for. */
static void result_write(const struct flight *flight, PbResult *result)
{
    struct runner *runner = flight->runner;

    result->line = (uint32_t)flight->line_number;
    result->job_digest = text_or_empty(flight->job_digest);
    if (result->error != NULL && (!result_is_judged(result) || text_is_empty(result->job_id)))
        error_show(runner, flight->line_number, result->error);

    AUTO_FREE char *line = json_encode(result);
    size_t length = strlen(line);
    line[length] = '\n';
    int status = fd_write_all(runner->settings.output_fd, line, length + 1);
    if (status == 0)
        batch_progress_add(runner->settings.progress, result);
    else if (runner->status == 0)
        runner_stop(runner,
                    error_set_file(runner->error, "write", runner->settings.output_name, status));
}

static void refusal_write(struct flight *flight, const struct error *error)
{
    PbResult *result = result_from_error(flight->arena, error);
    const PbJob *job = flight->submission.job;

    result->error = error_message_translate(result->error, flight->arena);
    if (job != NULL) {
        result->id = job->id;
        /* The entries of all maps from text to text have one layout. */
        result->labels = (PbResultLabelsEntry **)job->labels;
        result->n_labels = job->n_labels;
    }
    if (job != NULL && error_is(error, ERROR_CODE_NOT_TEXT)) {
        result->verdict = VERDICT_FAILED;
        result->total = (uint32_t)job->n_cases;
    }
    result_write(flight, result);
    if (error_is(error, ERROR_BROKER_UNREACHABLE))
        runner_fail(flight->runner, -ENOTCONN, error);
}

static void on_output(void *context, enum stream stream, Bytes data)
{
    transcript_add(&((struct flight *)context)->transcript, stream, data);
}

static void on_restart(void *context)
{
    transcript_clear(&((struct flight *)context)->transcript);
}

static void on_done(void *context, const PbResult *result, const struct error *error)
{
    struct flight *flight = context;
    struct runner *runner = flight->runner;

    TAILQ_REMOVE(&runner->flights, flight, link);
    runner->flight_count--;
    runner->flight_bytes -= flight->line_bytes;
    if (error != NULL)
        refusal_write(flight, error);
    else
        result_write(flight, transcript_complete(&flight->transcript, result, flight->arena));
    tracker_free(flight->tracker);
    transcript_clear(&flight->transcript);
    arena_free(flight->arena);
}

static int id_check(const struct flight *flight, const char *id, struct error *error)
{
    size_t first = text_is_empty(id) ? flight->line_number
                                     : id_set_add(&flight->runner->ids, id, flight->line_number);

    if (first == flight->line_number)
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, "id",
                     arena_format(flight->arena, "is that of line %zu too", first),
                     "Give each line its own, and group samples of one problem with a label");
}

/* Code that is not text is not in the job as it was written, so the line stands for it. */
static int digest_make(struct flight *flight, Bytes line, bool has_program, struct error *error)
{
    struct runner *runner = flight->runner;
    const PbJob *job = flight->submission.job;
    char line_digest[DIGEST_TEXT_SIZE];
    const char *context = NULL;

    if (!has_program) {
        while (line.len > 0 && isspace(line.data[line.len - 1]))
            line.len--;
        context = digest_of(line, line_digest);
    } else if (profile_digests_get(&runner->profiles, runner->settings.connection, job->profile,
                                   &context, error) < 0) {
        /* Going on would set aside results that may well be this batch's. */
        if (results_file_has_earlier(runner->settings.results_file))
            runner_fail(runner, -ENOTCONN, error);
        return -EINVAL;
    }
    flight->job_digest = job_digest(job, context, flight->arena);
    return 0;
}

/* Returns whether the job needs no more, because an earlier run has judged it. */
static bool earlier_result_claim(const struct flight *flight)
{
    struct runner *runner = flight->runner;
    struct results_file *file = runner->settings.results_file;
    PbResult *result = NULL;
    struct error error;

    if (file != NULL && results_file_claim(file, flight->job_digest, flight->line_number,
                                           flight->arena, &result, &error) < 0)
        runner_fail(runner, -EIO, &error);
    else if (result != NULL)
        batch_progress_add_earlier(runner->settings.progress, result);
    return result != NULL;
}

/* Returns -EALREADY, with no error, if an earlier run has judged the job. */
static int job_read(struct flight *flight, Bytes line, struct error *error)
{
    int status = entry_read(line, flight->runner->settings.defaults, flight->arena,
                            &flight->submission.job, error);

    if ((status < 0 && status != -ENOEXEC) ||
        id_check(flight, flight->submission.job->id, error) < 0 ||
        digest_make(flight, line, status == 0, error) < 0)
        return -EINVAL;
    if (earlier_result_claim(flight))
        return -EALREADY;
    return status < 0
               ? status
               : submission_init(&flight->submission, flight->submission.job, flight->arena, error);
}

/* `line` is NULL for one that was too long to read. */
static void flight_start(struct runner *runner, const Bytes *line)
{
    struct arena *arena = arena_new();
    struct flight *flight = arena_take(arena, sizeof(*flight));
    struct tracker_handlers handlers = {on_output, on_restart, on_done, flight};
    struct error error;

    flight->runner = runner;
    flight->arena = arena;
    flight->line_number = lines_number(runner->lines);
    int status = line != NULL ? job_read(flight, *line, &error)
                              : error_set(&error, ERROR_TOO_LARGE, "line", "256MiB",
                                          "Check that each job has its own line");
    if (status < 0 || runner->status != 0) {
        if (status != -EALREADY && runner->status == 0)
            refusal_write(flight, &error);
        arena_free(arena);
        return;
    }

    flight->submission.job->wait_ms = SUBMIT_WAIT_MS;
    flight->line_bytes = line->len;
    flight->tracker =
        tracker_submit(runner->settings.connection, &flight->submission, TRACK_TO_END, &handlers);
    TAILQ_INSERT_TAIL(&runner->flights, flight, link);
    runner->flight_count++;
    runner->flight_bytes += line->len;
}

static void on_readable(int fd, short what, void *context)
{
    loop_forget(&((struct runner *)context)->readable);
}

static void window_fill(struct runner *runner)
{
    const struct runner_settings *settings = &runner->settings;
    Bytes line;

    while (!runner->reads_no_more && runner->readable == NULL &&
           runner->flight_count < settings->window && runner->flight_bytes < WINDOW_BYTES) {
        int status = lines_next(runner->lines, &line);

        if (status == 0 && !TAKE(runner->has_read_line, true) && entry_starts_document(line))
            runner_stop(
                runner,
                error_set(runner->error, ERROR_INVALID_VALUE, settings->input_name,
                          "is a JSON array or an indented object, not JSON Lines",
                          "Put each job on a line of its own, as jq -c '.[]' does for an array"));
        else if (status == 0 || status == -EMSGSIZE)
            flight_start(runner, status == 0 ? &line : NULL);
        else if (status == -EAGAIN)
            runner->readable = loop_watch(settings->connection->loop, settings->input_fd, EV_READ,
                                          on_readable, runner);
        else if (status == -ENODATA)
            runner->reads_no_more = runner->has_read_all = true;
        else if (status == -EBADMSG)
            runner_stop(runner, error_set(runner->error, ERROR_INVALID_VALUE, settings->input_name,
                                          "is gzipped, and is damaged or cut short",
                                          "Make it again, and add --resume"));
        else
            runner_stop(runner,
                        error_set_file(runner->error, "read", settings->input_name, status));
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
        .lines = lines_new(settings->input_fd),
        .flights = TAILQ_HEAD_INITIALIZER(runner.flights),
        .error = error,
    };
    struct event *interrupt =
        loop_watch(loop, settings->interrupt_fd, EV_READ, on_interrupt, &runner);

    window_fill(&runner);
    while (!runner.reads_no_more || runner.flight_count > 0) {
        event_base_loop(loop, EVLOOP_ONCE);
        window_fill(&runner);
    }
    loop_forget(&interrupt);
    loop_forget(&runner.readable);
    lines_free(runner.lines);
    id_set_done(&runner.ids);
    profile_digests_done(&runner.profiles);

    struct error failure;
    batch_progress_hide_bar(settings->progress);
    if (results_file_finish(settings->results_file, runner.has_read_all, &failure) < 0)
        runner_fail(&runner, -EIO, &failure);
    return runner.status;
}
