#include "clients/mcp/jobs.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/string_list.h"
#include "base/text.h"
#include "clients/core/tracker.h"
#include "clients/core/transcript.h"
#include "clients/mcp/cell.h"
#include "clients/mcp/excerpt.h"
#include "clients/mcp/outcome.h"
#include "proto/model/job.h"
#include "proto/model/result.h"

#define JOBS_MAX 64
#define JOB_BYTES_MAX (256 * MIB)
#define UPDATE_TEXT_SIZE 200
/* Progress is sent at most once in each tick, and at least once in each heartbeat. */
#define TICK_MS 250
#define HEARTBEAT_MS (5 * SECOND_MS)
#define WAIT_FOR_EVER (-1)

struct mcp_job {
    TAILQ_ENTRY(mcp_job) link;
    struct mcp_server *server;
    struct arena *arena;
    size_t bytes; /* This estimates the memory that the job holds. */
    struct submission submission;
    struct tracker *tracker;
    TAILQ_HEAD(, watch) watches;
    bool is_known; /* The client has been given the job's id, so the job is kept after it ends. */

    /* This is the output that no response has included yet. */
    struct excerpt output[STREAM_STDERR + 1];
    /* This is the latest line of output, or a note that the job awaits approval. */
    char update_text[UPDATE_TEXT_SIZE];
    uint64_t update_count;
    bool may_await_approval;
    struct transcript transcript; /* This has only the fetched stream, until the job ends. */
    struct mcp_cell cell;

    const char *outcome; /* This is NULL until the job has ended. */
    bool has_failed;
    bool has_no_result; /* The job was refused, or the broker has gone. */
};

enum watch_purpose {
    WATCH_START,
    WATCH_POLL,
    WATCH_CANCEL
};

/* A watch is one request that waits for one job. It is allocated in the request's arena. */
struct watch {
    TAILQ_ENTRY(watch) link;
    struct mcp_request *request;
    struct mcp_job *job;
    enum watch_purpose purpose;
    struct event *tick;
    int64_t answer_at_ms;
    int64_t heartbeat_at_ms;
    uint64_t update_count;
};

static void job_free(struct mcp_job *job)
{
    TAILQ_REMOVE(&job->server->jobs, job, link);
    job->server->job_count--;
    *job->server->job_bytes -= job->bytes;
    transcript_clear(&job->transcript);
    tracker_free(job->tracker);
    arena_free(job->arena);
}

/* Adds a part of the response, and makes sure that it ends with a newline. */
static void part_add(struct string_list *parts, const char *heading, const char *text,
                     struct arena *arena)
{
    if (!text_is_empty(text))
        string_list_add(parts, arena, "%s%s%s", heading, text,
                        text_ends_with(text, "\n") ? "" : "\n");
}

static char *job_report(struct mcp_job *job, struct arena *arena)
{
    bool is_running = job->outcome == NULL;
    struct string_list parts = {0};

    part_add(&parts, "", excerpt_take(&job->output[STREAM_STDOUT], is_running, arena), arena);
    part_add(&parts, "[Standard error:]\n",
             excerpt_take(&job->output[STREAM_STDERR], is_running, arena), arena);
    part_add(&parts, "", job->cell.text, arena);
    if (is_running && job->may_await_approval)
        part_add(&parts, "", job->update_text, arena);
    if (is_running)
        string_list_add(&parts, arena, "[The job %s has not ended. Use poll_job or cancel_job.]",
                        tracker_job_id(job->tracker));
    else
        string_list_add(&parts, arena, "%s", job->outcome);
    return string_list_join(&parts, "", arena);
}

static void watch_answer(struct watch *watch)
{
    struct mcp_job *job = watch->job;
    bool is_error = watch->purpose == WATCH_CANCEL ? job->has_no_result : job->has_failed;

    job->is_known |= job->outcome == NULL;

    json_t *content = json_pack("[o]", mcp_text_content(job_report(job, watch->request->arena)));
    for (size_t i = 0; i < job->cell.picture_count; i++)
        json_array_append_new(
            content, mcp_image_content(job->cell.pictures[i].type, job->cell.pictures[i].base64));
    mcp_request_answer_content(watch->request, content, is_error);
}

static void on_tick(int fd, short what, void *context)
{
    struct watch *watch = context;
    const struct mcp_job *job = watch->job;
    int64_t now_ms = clock_steady_ms();

    if (now_ms >= watch->answer_at_ms && tracker_job_id(job->tracker) != NULL) {
        watch_answer(watch);
    } else if (watch->update_count != job->update_count || now_ms >= watch->heartbeat_at_ms) {
        watch->update_count = job->update_count;
        watch->heartbeat_at_ms = now_ms + HEARTBEAT_MS;
        mcp_request_progress(watch->request,
                             text_is_empty(job->update_text) ? "No output yet." : job->update_text);
    }
}

static void on_request_freed(struct mcp_request *request, bool is_cancelled)
{
    struct watch *watch = request->work;

    TAILQ_REMOVE(&watch->job->watches, watch, link);
    loop_forget(&watch->tick);
    if (is_cancelled && watch->purpose == WATCH_START)
        tracker_cancel(watch->job->tracker);
}

static void watch_start(struct mcp_request *request, struct mcp_job *job,
                        enum watch_purpose purpose, int64_t wait_ms)
{
    struct watch *watch = arena_take(request->arena, sizeof(*watch));
    int64_t now_ms = clock_steady_ms();

    *watch = (struct watch){
        .request = request,
        .job = job,
        .purpose = purpose,
        .tick = loop_repeat(job->server->connection->loop, TICK_MS, on_tick, watch),
        .answer_at_ms = wait_ms == WAIT_FOR_EVER ? INT64_MAX : now_ms + wait_ms,
        .heartbeat_at_ms = now_ms + HEARTBEAT_MS,
    };
    TAILQ_INSERT_TAIL(&job->watches, watch, link);
    request->work = watch;
    request->on_free = on_request_freed;
    if (job->outcome != NULL || (wait_ms == 0 && job->is_known))
        watch_answer(watch);
}

static void update_take(struct mcp_job *job, Bytes data)
{
    size_t end = text_whole_length(data.data, data.len);

    while (end > 0 && (data.data[end - 1] == '\n' || data.data[end - 1] == '\r'))
        end--;
    if (end == 0)
        return;

    /* A carriage return also starts a line, because progress bars use it. */
    size_t start = end;
    while (start > 0 && data.data[start - 1] != '\n' && data.data[start - 1] != '\r')
        start--;

    char line[2 * UPDATE_TEXT_SIZE] = "";
    memcpy(line, data.data + start, MIN(end - start, sizeof(line) - 1));
    text_copy(job->update_text, sizeof(job->update_text), line);
    job->update_count++;
    job->may_await_approval = false;
}

static void on_output(void *context, enum stream stream, Bytes data)
{
    struct mcp_job *job = context;

    if (stream == STREAM_FETCHED) {
        transcript_add(&job->transcript, stream, data);
        job->bytes += data.len;
        *job->server->job_bytes += data.len;
        return;
    }
    excerpt_add(&job->output[stream], data);
    update_take(job, data);
}

static void on_restart(void *context)
{
    struct mcp_job *job = context;

    memset(job->output, 0, sizeof(job->output));
}

static void on_approval_needed(void *context, const char *job_id)
{
    struct mcp_job *job = context;

    snprintf(job->update_text, sizeof(job->update_text),
             "The job starts once a second person has run: sandgate approval grant %s", job_id);
    job->update_count++;
    job->may_await_approval = true;
}

/* Returns a note if the job's shell or kernel has lost its state since an earlier job. */
static const char *restart_note(const struct mcp_job *job, const PbResult *result)
{
    const PbJob *sent = job->submission.job;

    if (!result->new_session || sent->background)
        return "";
    if (job_is_cell(sent))
        return "[This cell began in a new kernel, with no variables.]\n";
    return TAKE(job->server->has_session, true)
               ? "[The sandbox had restarted, so this command began in a new shell.]\n"
               : "";
}

static const char *loss_note(const PbResult *result, struct arena *arena)
{
    if (text_is_empty(result->processes_lost))
        return "";
    return arena_format(arena, "[The sandbox has its files, but lost its processes: %s.]\n",
                        result->processes_lost);
}

static void result_take(struct mcp_job *job, const PbResult *result)
{
    AUTO_ARENA struct arena *arena = arena_new();

    job->cell =
        mcp_cell_describe(transcript_complete(&job->transcript, result, arena)->cell, job->arena);
    job->outcome = arena_format(job->arena, "%s%s%s", loss_note(result, arena),
                                restart_note(job, result), mcp_outcome_describe(result, arena));
}

static void on_done(void *context, const PbResult *result, const struct error *error)
{
    struct mcp_job *job = context;

    if (result != NULL)
        result_take(job, result);
    else
        job->outcome = mcp_error_text(error, job->arena);
    transcript_clear(&job->transcript);
    job->has_no_result = result == NULL;
    job->has_failed = result == NULL || !text_equal(result->verdict, VERDICT_OK);
    while (!TAILQ_EMPTY(&job->watches))
        watch_answer(TAILQ_FIRST(&job->watches));
    if (!job->is_known)
        job_free(job);
}

/* Forgets the oldest job that has ended, and returns whether there was one. */
static bool oldest_forget(struct mcp_server *server)
{
    struct mcp_job *job;

    TAILQ_FOREACH (job, &server->jobs, link) {
        if (job->outcome != NULL) {
            job_free(job);
            return true;
        }
    }
    return false;
}

static int room_make(struct mcp_server *server, size_t bytes, struct error *error)
{
    while (server->job_count >= JOBS_MAX || *server->job_bytes + bytes > JOB_BYTES_MAX)
        if (!oldest_forget(server))
            return error_set(error, ERROR_TOO_LARGE, "jobs at once",
                             server->job_count >= JOBS_MAX ? "64" : "256MiB",
                             "Wait for one to end, or use cancel_job");
    return 0;
}

static int job_submit(struct mcp_server *server, json_t *fields, struct mcp_job **ret_job,
                      struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct mcp_job *job = arena_take(arena, sizeof(*job));
    struct tracker_handlers handlers = {on_output, on_restart, on_done, job, on_approval_needed};
    PbJob *message = NULL;

    if (json_to_message(arena, PB_JOB, fields, JSON_DIALECT_JSON, &message, error) < 0)
        return -EINVAL;
    job->bytes = sizeof(*job) + message_size(message);
    if (submission_init(&job->submission, message, arena, error) < 0 ||
        room_make(server, job->bytes, error) < 0)
        return -EINVAL;

    message->sandbox = server->sandbox;
    message->profile = server->profile;
    message->image = server->image;
    job->server = server;
    job->arena = TAKE_POINTER(arena);
    job->tracker = tracker_submit(server->connection, &job->submission, TRACK_TO_END, &handlers);
    TAILQ_INIT(&job->watches);
    TAILQ_INSERT_TAIL(&server->jobs, job, link);
    server->job_count++;
    *server->job_bytes += job->bytes;
    server->has_used_sandbox = true;
    *ret_job = job;
    return 0;
}

void mcp_job_start(struct mcp_request *request, json_t *fields)
{
    struct mcp_job *job = NULL;
    struct error error;

    if (job_submit(request->server, fields, &job, &error) < 0)
        mcp_request_answer_error(request, &error);
    else
        watch_start(request, job, WATCH_START,
                    job->submission.job->background ? 0 : MCP_WAIT_MAX_MS);
}

/* Finds a job. If there is none, it answers the request with an error and returns NULL. */
static struct mcp_job *job_require(struct mcp_request *request, const char *job_id)
{
    struct mcp_job *job;
    struct error error;

    TAILQ_FOREACH (job, &request->server->jobs, link)
        if (job->is_known && text_equal(tracker_job_id(job->tracker), job_id))
            return job;

    error_set(&error, ERROR_INVALID_VALUE, "job_id", "is not one of this server's latest jobs",
              "Give an id that an earlier call answered with");
    mcp_request_answer_error(request, &error);
    return NULL;
}

void mcp_job_poll(struct mcp_request *request, const char *job_id, int64_t wait_ms)
{
    struct mcp_job *job = job_require(request, job_id);

    if (job != NULL)
        watch_start(request, job, WATCH_POLL, wait_ms);
}

void mcp_job_cancel(struct mcp_request *request, const char *job_id)
{
    struct mcp_job *job = job_require(request, job_id);

    if (job == NULL)
        return;
    if (job->outcome == NULL)
        tracker_cancel(job->tracker);
    watch_start(request, job, WATCH_CANCEL, WAIT_FOR_EVER);
}

void mcp_jobs_cancel(struct mcp_server *server)
{
    struct mcp_job *job;

    TAILQ_FOREACH (job, &server->jobs, link)
        if (job->outcome == NULL)
            tracker_cancel(job->tracker);
}

bool mcp_jobs_have_ended(const struct mcp_server *server)
{
    const struct mcp_job *job;

    TAILQ_FOREACH (job, &server->jobs, link)
        if (job->outcome == NULL)
            return false;
    return true;
}

void mcp_jobs_free(struct mcp_server *server)
{
    while (!TAILQ_EMPTY(&server->jobs))
        job_free(TAILQ_FIRST(&server->jobs));
}
