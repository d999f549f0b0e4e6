#include "workers/linux/run_request.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/packet.h"
#include "base/text.h"
#include "proto/codec/wire.h"
#include "proto/model/stream.h"
#include "workers/io/pipe.h"
#include "workers/linux/diagnosis.h"

#define NOTE_BYTES_MAX 256

static const enum job_fd job_fds[RUN_STREAM_COUNT] = {
    [RUN_STDIN] = JOB_FD_STDIN, [RUN_STDOUT] = JOB_FD_STDOUT, [RUN_STDERR] = JOB_FD_STDERR,
    [RUN_FILES] = JOB_FD_FILES, [RUN_BUILT] = JOB_FD_BUILT,   [RUN_FETCHED] = JOB_FD_FETCHED,
};

struct job_limits job_limits_of(const PbLimits *limits)
{
    return (struct job_limits){
        .wall_us = (int64_t)limits->wall_ms * 1000,
        .cpu_us = (int64_t)limits->cpu_ms * 1000,
        .memory_bytes = limits->memory_mib * MIB,
        .stack_bytes = limits->stack_mib * MIB,
        .disk_bytes = limits->disk_mib * MIB,
        .tasks = limits->tasks,
        .cpus = limits->cpus,
    };
}

static void order_fill(struct order *order, const struct run *run, const char *own_path)
{
    *order = (struct order){
        .kind = ORDER_START,
        .has_files = run->plan->n_files > 0,
        .has_terminal = run->has_terminal,
        .is_inline = run->is_inline,
        .limits = job_limits_of(run->limits),
        .write_bytes = run->write_bytes,
        .writes_only_that = run->writes_only_that,
    };
    memcpy(order->ports, run->ports, sizeof(order->ports));
    text_copy(order->own_path, sizeof(order->own_path), own_path);
}

static int descriptors_open(struct run_request *request)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct run *run = request->run;
    Bytes plan = message_pack(arena, run->plan);

    int status = file_in_memory("plan", plan.data, plan.len, &request->fds[JOB_FD_PLAN]);
    if (status == 0 && run->is_inline)
        status = pipe_open(PIPE_FROM_JOB, &request->note_fd, &request->fds[JOB_FD_NOTE]);
    if (status == 0 && run->plan->n_fetch > 0)
        status =
            shared_file_open("manifest", &request->manifest_fd, &request->fds[JOB_FD_MANIFEST]);
    return status;
}

int run_request_new(struct run *run, const char *own_path, struct run_request **ret_request)
{
    struct run_request *request = memory_new(sizeof(*request));

    request->run = run;
    request->manifest_fd = request->note_fd = -1;
    for (enum job_fd fd = 0; fd < JOB_FD_COUNT; fd++)
        request->fds[fd] = -1;
    for (enum run_stream stream = 0; stream < RUN_STREAM_COUNT; stream++)
        request->fds[job_fds[stream]] = TAKE_FD(run->fds[stream]);
    order_fill(&request->order, run, own_path);

    int status = descriptors_open(request);
    if (status < 0)
        run_request_free(request);
    else
        *ret_request = request;
    return status;
}

void run_request_free(struct run_request *request)
{
    if (request == NULL)
        return;
    request->run->control = NULL;
    request->run->state = NULL;
    request->run->has_sandbox = false;
    fds_release(request->fds, JOB_FD_COUNT);
    fd_release(&request->manifest_fd);
    fd_release(&request->note_fd);
    free(request);
}

/* Returns NULL if the manifest is unreadable. */
static PbManifest *manifest_read(int fd, struct arena *arena)
{
    PbManifest *manifest = NULL;
    struct error unused;
    char *packed = NULL;
    size_t size = 0;

    if (lseek(fd, 0, SEEK_SET) < 0 ||
        fd_read_all(fd, arena, 2 * MANIFEST_BYTES_MAX, &packed, &size) < 0 ||
        wire_decode(arena, PB_MANIFEST, bytes_of(packed, size), WIRE_REQUEST, &manifest, &unused) <
            0)
        return NULL;
    return manifest;
}

void run_request_end(struct run_request *request, const struct report *ended)
{
    struct run *run = request->run;
    struct run_report report = {ended->outcome, ended->failure, .is_warm = request->is_warm};
    char note[NOTE_BYTES_MAX] = "";
    struct error error;

    if (ended->outcome.ending == ENDING_SETUP_FAILED) {
        diagnosis_explain(&ended->failure, &error);
        report.setup_error = &error;
    }
    if (request->manifest_fd >= 0 && ending_leaves_files(ended->outcome.ending))
        report.manifest = manifest_read(request->manifest_fd, run->arena);
    if (request->note_fd >= 0 && read(request->note_fd, note, sizeof(note) - 1) > 0)
        report.inline_note = note;
    run_request_free(request);
    run->on_ended(run->context, &report);
}
