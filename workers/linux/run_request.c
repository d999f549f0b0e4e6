#include "workers/linux/run_request.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/log.h"
#include "base/packet.h"
#include "base/text.h"
#include "proto/codec/wire.h"
#include "proto/model/stream.h"
#include "workers/io/pipe.h"
#include "workers/linux/diagnosis.h"
#include "workers/warm/snapshot.h"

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
        .reports_start = run->plan->n_files > 0 || run->plan->cell != NULL,
        .reports_process_id = run->on_process != NULL,
        .has_terminal = run->has_terminal,
        .is_background = run->job != NULL && run->job->background && run->plan->operation == NULL,
        .tells_loss = run->tells_loss,
        .session_key = run->session_key,
        .is_inline = run->is_inline,
        .is_operation = run->plan->operation != NULL,
        .limits = job_limits_of(run->limits),
        .write_bytes = run->write_bytes,
        .writes_only_that = run->writes_only_that,
    };
    memcpy(order->ports, run->ports, sizeof(order->ports));
    text_copy(order->user, sizeof(order->user), text_or_empty(run->plan->user));
    text_copy(order->own_path, sizeof(order->own_path), own_path);
}

/* Code in the sandbox can get hold of this file, and a watchdog would not count its memory. So the
 * file cannot grow, and we empty it when the cell ends. */
static int cell_file_open(struct run_request *request, uint32_t size)
{
    int fd = request->cell_fd = memfd_create("cell", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || ftruncate(fd, size) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return errno_status(-1);
    request->fds[JOB_FD_NOTE] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return errno_status(request->fds[JOB_FD_NOTE]);
}

static int descriptors_open(struct run_request *request)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct run *run = request->run;
    const struct warm_snapshot *warm = request->warm_snapshot;
    Bytes plan =
        message_pack(arena, warm != NULL ? warm_snapshot_amend(warm, run->plan, arena) : run->plan);

    int status = file_in_memory("plan", plan.data, plan.len, &request->fds[JOB_FD_PLAN]);
    if (status == 0 && warm != NULL)
        status = errno_status(request->fds[JOB_FD_WARM] = fcntl(warm->fd, F_DUPFD_CLOEXEC, 0));
    if (status == 0 && (run->is_inline || warm != NULL))
        status = pipe_open(PIPE_FROM_JOB, &request->note_fd, &request->fds[JOB_FD_NOTE]);
    if (status == 0 && run->plan->cell != NULL)
        status = cell_file_open(request, run->plan->cell->report_bytes);
    if (status == 0 && run->plan->n_fetch > 0)
        status =
            shared_file_open("manifest", &request->manifest_fd, &request->fds[JOB_FD_MANIFEST]);
    return status;
}

int run_request_new(struct run *run, const char *own_path, struct run_request **ret_request)
{
    struct run_request *request = memory_new(sizeof(*request));

    request->run = run;
    request->warm_snapshot = warm_snapshot_hold(TAKE_POINTER(run->warm_snapshot));
    request->manifest_fd = request->note_fd = request->cell_fd = -1;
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
    if (request->cell_fd >= 0 && ftruncate(request->cell_fd, 0) < 0)
        log_line("Cannot empty a cell's report: %s.", strerror(errno));
    fd_release(&request->cell_fd);
    warm_snapshot_release(request->warm_snapshot);
    free(request);
}

/* Reads a message that the sandbox has written, up to the file's offset, which we share with it.
 * Returns NULL if it is unreadable. */
static void *message_read(int fd, const MessageType *type, size_t size_max, struct arena *arena)
{
    off_t size = lseek(fd, 0, SEEK_CUR);
    void *message = NULL;
    struct error unused;

    if (size < 0 || (size_t)size > size_max)
        return NULL;

    AUTO_FREE void *packed = memory_new((size_t)size + 1);
    if (pread(fd, packed, (size_t)size, 0) != size ||
        wire_decode(arena, type, bytes_of(packed, (size_t)size), WIRE_REQUEST, &message, &unused) <
            0)
        return NULL;
    return message;
}

void run_request_end(struct run_request *request, const struct report *ended)
{
    struct run *run = request->run;
    struct run_report report = {ended->outcome, ended->failure};
    char note[NOTE_BYTES_MAX] = "";
    struct error error;

    if (ended->outcome.ending == ENDING_SETUP_FAILED) {
        diagnosis_explain(&ended->failure, &error);
        report.setup_error = &error;
    }
    if (request->manifest_fd >= 0 && ending_leaves_files(ended->outcome.ending))
        report.manifest =
            message_read(request->manifest_fd, PB_MANIFEST, 2 * MANIFEST_BYTES_MAX, run->arena);
    if (request->cell_fd >= 0)
        report.cell = message_read(request->cell_fd, PB_CELL_REPORT, run->plan->cell->report_bytes,
                                   run->arena);
    if (request->note_fd >= 0 && read(request->note_fd, note, sizeof(note) - 1) > 0) {
        if (request->warm_snapshot != NULL)
            report.is_warm = warm_snapshot_note(request->warm_snapshot, note[0]);
        else
            report.inline_note = note;
    }
    run_request_free(request);
    run->on_ended(run->context, &report);
}
