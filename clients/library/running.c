/* This file runs a job through libsandgate, and reads its result. */
#include "clients/core/tracker.h"
#include "clients/core/transcript.h"
#include "clients/library/client.h"
#include "proto/codec/json.h"

struct sandgate_result {
    struct arena *arena;
    struct transcript transcript;
    PbResult *message;
    char *json; /* This is NULL until the caller asks for it. */
};

struct run {
    struct sandgate *client;
    sandgate_output_fn *on_output;
    void *context;
    struct tracker *tracker;
    struct transcript transcript;
    struct sandgate_result *result;
    bool is_over;
};

static void on_chunk(void *context, enum stream stream, Bytes data)
{
    struct run *run = context;
    enum sandgate_stream named = stream == STREAM_STDOUT ? SANDGATE_STDOUT : SANDGATE_STDERR;

    transcript_add(&run->transcript, stream, data);
    if (stream != STREAM_FETCHED && run->on_output != NULL &&
        run->on_output(run->context, named, data.data, data.len) != 0)
        tracker_cancel(run->tracker);
}

static void on_restart(void *context)
{
    transcript_clear(&((struct run *)context)->transcript);
}

static void on_done(void *context, const PbResult *result, const struct error *error)
{
    struct run *run = context;

    run->is_over = true;
    if (error != NULL) {
        run->client->error = *error;
        return;
    }

    struct arena *arena = arena_new();
    run->result = arena_take(arena, sizeof(*run->result));
    run->result->arena = arena;
    run->result->transcript = TAKE(run->transcript, (struct transcript){0});
    run->result->message = transcript_complete(&run->result->transcript, result, arena);
}

static int job_run(struct run *run, PbJob *job, struct arena *arena,
                   struct sandgate_result **ret_result)
{
    struct tracker_handlers handlers = {on_chunk, on_restart, on_done, run};
    struct sandgate *client = run->client;
    struct submission submission;

    if (submission_init(&submission, job, arena, &client->error) < 0 || client_connect(client) < 0)
        return client_failure(client);

    job->wait_ms = CALL_WAIT_MAX_MS;
    run->tracker = tracker_submit(client->connection, &submission, TRACK_TO_END, &handlers);
    while (!run->is_over)
        event_base_loop(client->connection->loop, EVLOOP_ONCE);
    tracker_free(run->tracker);
    transcript_clear(&run->transcript);
    if (run->result == NULL)
        return client_failure(client);

    *ret_result = run->result;
    return 0;
}

int sandgate_run(struct sandgate *client, const char *job_json, sandgate_output_fn *on_output,
                 void *context, struct sandgate_result **ret_result)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbJob *job = NULL;

    if (json_decode(arena, PB_JOB, job_json, strlen(job_json), &job, &client->error) < 0)
        return client_failure(client);
    return job_run(&(struct run){client, on_output, context}, job, arena, ret_result);
}

int sandgate_run_argv(struct sandgate *client, const char *const *argv,
                      struct sandgate_result **ret_result)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbJob *job = pb_job_new(arena);

    job->argv = (char **)argv;
    while (argv[job->n_argv] != NULL)
        job->n_argv++;
    return job_run(&(struct run){client}, job, arena, ret_result);
}

void sandgate_result_free(struct sandgate_result *result)
{
    if (result == NULL)
        return;

    transcript_clear(&result->transcript);
    free(result->json);
    arena_free(result->arena);
}

const char *sandgate_result_verdict(const struct sandgate_result *result)
{
    return result->message->verdict;
}

int sandgate_result_exit_code(const struct sandgate_result *result)
{
    const PbResult *message = result->message;

    return message->ending_case == PB_RESULT_ENDING_EXIT_CODE ? message->exit_code : -1;
}

const char *sandgate_result_output(const struct sandgate_result *result,
                                   enum sandgate_stream stream, size_t *ret_size)
{
    Bytes bytes =
        result->transcript.streams[stream == SANDGATE_STDOUT ? STREAM_STDOUT : STREAM_STDERR];

    if (ret_size != NULL)
        *ret_size = bytes.len;
    return bytes.len > 0 ? (const char *)bytes.data : "";
}

const char *sandgate_result_json(struct sandgate_result *result)
{
    if (result->json == NULL)
        result->json = json_encode(result->message);
    return result->json;
}
