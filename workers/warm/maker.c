#include "workers/warm/maker.h"

#include <string.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"
#include "base/text.h"
#include "proto/message.h"
#include "workers/io/input_file.h"
#include "workers/io/pipe.h"

#define CHUNK_BYTES (64 * KIB)
#define REASON_SIZE 200
#define REFUSAL_PREFIX "RuntimeError: "

/* The runs get some input, so that the capture library can tell if a module has read it. */
#define INPUT "\n"

struct warm_maker {
    struct warm_backend backend;
    warm_made_fn *on_made;
    void *context;
    struct arena *arena;
    const PbWarmSettings *settings;
    const char *order;

    struct run run;
    struct run_report report;
    unsigned runs_ended;
    struct event *next_step;
    struct warm_snapshot *capturing;
    struct warm_snapshot *snapshot;
    int input_fd;
    int output_fd;
    int errors_fd;
    struct event *output_readable;
    int output_status; /* A negative errno once the snapshot cannot be stored. */
};

static void streams_close(struct warm_maker *maker)
{
    loop_forget(&maker->output_readable);
    fds_release(maker->run.fds, RUN_STREAM_COUNT);
    fd_release(&maker->input_fd);
    fd_release(&maker->output_fd);
    fd_release(&maker->errors_fd);
}

void warm_maker_free(struct warm_maker *maker)
{
    if (maker == NULL)
        return;
    streams_close(maker);
    loop_forget(&maker->next_step);
    warm_snapshot_release(maker->capturing);
    warm_snapshot_release(maker->snapshot);
    arena_free(maker->arena);
}

/* Returns whether there may be more to read now. */
static bool output_receive(struct warm_maker *maker)
{
    char chunk[CHUNK_BYTES];
    ssize_t size = read(maker->output_fd, chunk, sizeof(chunk));

    if (size > 0 && maker->output_status == 0)
        maker->output_status = maker->snapshot->size_bytes + (size_t)size > SNAPSHOT_MIB_MAX * MIB
                                   ? -EFBIG
                                   : warm_snapshot_append(maker->snapshot, chunk, (size_t)size);
    if (maker->output_status < 0)
        run_command(&maker->run, RUN_STOP);
    if (size == 0 || maker->output_status < 0)
        loop_forget(&maker->output_readable);
    return size > 0 && maker->output_status == 0;
}

static void on_output(int fd, short what, void *context)
{
    output_receive(context);
}

/* The scheduler does not know of these runs, so one that has paused itself is resumed at once. */
static void on_activity(void *context, const struct activity *activity)
{
    if (activity->is_paused)
        run_command(&((struct warm_maker *)context)->run, RUN_RESUME);
}

static void on_ended(void *context, const struct run_report *report)
{
    struct warm_maker *maker = context;

    maker->report = (struct run_report){report->outcome, .is_warm = report->is_warm};
    maker->runs_ended++;
    timer_start(maker->next_step, 0);
}

static int input_open(struct warm_maker *maker)
{
    int *run_fd = &maker->run.fds[RUN_STDIN];

    if (!maker->settings->has_piped_input)
        return input_file_open(bytes_of_text(INPUT), bytes_of(NULL, 0), &maker->input_fd, run_fd);

    int status = pipe_open(PIPE_TO_JOB, &maker->input_fd, run_fd);
    if (status == 0)
        status = fd_write_all(maker->input_fd, INPUT, strlen(INPUT));
    fd_release(&maker->input_fd);
    return status;
}

static int run_start(struct warm_maker *maker, struct warm_snapshot *file)
{
    struct run *run = &maker->run;

    streams_close(maker);
    run->warm_snapshot = file;

    int status = input_open(maker);
    if (status == 0)
        status = pipe_open(PIPE_FROM_JOB, &maker->output_fd, &run->fds[RUN_STDOUT]);
    if (status == 0)
        status = pipe_open(PIPE_FROM_JOB, &maker->errors_fd, &run->fds[RUN_STDERR]);
    return status < 0 ? status : maker->backend.start(maker->backend.context, run);
}

static int capture_start(struct warm_maker *maker)
{
    int status = warm_snapshot_new_capturing(maker->order, &maker->capturing);

    if (status == 0)
        status = warm_snapshot_new(&maker->snapshot);
    if (status == 0)
        status = run_start(maker, maker->capturing);
    if (status == 0)
        maker->output_readable =
            loop_watch(maker->backend.loop, maker->output_fd, EV_READ, on_output, maker);
    return status;
}

static int trial_start(struct warm_maker *maker)
{
    int status = warm_snapshot_seal(maker->snapshot);

    maker->snapshot->cpu_us = maker->report.outcome.cpu_us;
    return status < 0 ? status : run_start(maker, maker->snapshot);
}

/* The last line of a traceback is the exception's message. The run's code chose this text. */
static const char *last_error_line(struct warm_maker *maker)
{
    char *text = arena_take(maker->arena, CHUNK_BYTES + 1);
    char *reason = arena_take(maker->arena, REASON_SIZE);
    ssize_t size = read(maker->errors_fd, text, CHUNK_BYTES);

    while (size > 0 && (text[size - 1] == '\n' || text[size - 1] == '.'))
        text[--size] = '\0';

    const char *line = strrchr(text, '\n');
    line = line != NULL ? line + 1 : text;
    if (text_starts_with(line, REFUSAL_PREFIX))
        line += strlen(REFUSAL_PREFIX);
    text_copy_printable(reason, REASON_SIZE, line);
    return size > 0 ? reason : "Python ended before its snapshot was complete";
}

/* Returns NULL if the run that has just ended did its work. */
static const char *failure_describe(struct warm_maker *maker)
{
    const struct outcome *outcome = &maker->report.outcome;

    if (maker->runs_ended > 1)
        return maker->report.is_warm && outcome->wait_status == 0
                   ? NULL
                   : "its snapshot cannot be restored on this host";
    while (output_receive(maker))
        continue;
    if (maker->output_status < 0)
        return arena_format(maker->arena, "its snapshot does not fit in %d MiB", SNAPSHOT_MIB_MAX);
    if (outcome->ending != ENDING_BY_ITSELF)
        return "Python could not start within the jobs' limits";
    return outcome->wait_status == 0 && maker->snapshot->size_bytes > sizeof(struct snapshot_header)
               ? NULL
               : last_error_line(maker);
}

static void on_next_step(int fd, short what, void *context)
{
    struct warm_maker *maker = context;
    const char *reason = maker->runs_ended > 0 ? failure_describe(maker) : NULL;

    if (maker->report.outcome.wait_status == W_EXITCODE(WARM_EXIT_UNSUITABLE, 0)) {
        maker->on_made(maker->context, NULL, NULL);
    } else if (reason != NULL) {
        maker->on_made(maker->context, NULL, reason);
    } else if (maker->runs_ended > 1) {
        warm_snapshot_end_trial(maker->snapshot);
        maker->on_made(maker->context, TAKE_POINTER(maker->snapshot), NULL);
    } else {
        int status = maker->runs_ended == 0 ? capture_start(maker) : trial_start(maker);

        if (status < 0)
            maker->on_made(maker->context, NULL, strerror(-status));
    }
}

struct warm_maker *warm_maker_new(const struct warm_backend *backend,
                                  const PbWarmSettings *settings, const struct string_list *imports,
                                  warm_made_fn *on_made, void *context)
{
    struct arena *arena = arena_new();
    struct warm_maker *maker = arena_take(arena, sizeof(*maker));

    *maker = (struct warm_maker){*backend, on_made, context, arena, message_copy(arena, settings)};
    maker->order = arena_format(arena, "%s;%s;%s", settings->preload,
                                string_list_join(imports, " ", arena), settings->late_variables);
    maker->run = (struct run){
        .plan = maker->settings->plan,
        .layout = maker->settings->layout,
        .limits = maker->settings->limits,
        .on_activity = on_activity,
        .on_ended = on_ended,
        .context = maker,
        .arena = arena,
    };
    for (enum run_stream stream = 0; stream < RUN_STREAM_COUNT; stream++)
        maker->run.fds[stream] = -1;
    maker->input_fd = maker->output_fd = maker->errors_fd = -1;
    maker->next_step = timer_new(backend->loop, on_next_step, maker);
    timer_start(maker->next_step, 0);
    return maker;
}
